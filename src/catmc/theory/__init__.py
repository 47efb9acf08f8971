"""The theory of Cao and Xie as functions: constants, bounds, link design, simulation, planning."""

from catmc.theory.assumptions import Assumption
from catmc.theory.bounds import (
    Bound,
    bound_ratio,
    deviation_bound,
    gap_factor,
    hellinger_lower_bound,
    lower_bound,
    upper_bound,
)
from catmc.theory.constants import LinkConstants, link_constants
from catmc.theory.design import LinkDesign, design_link
from catmc.theory.divergences import (
    average_hellinger,
    average_kl,
    kl_divergence,
    kl_upper_bound,
    squared_hellinger,
)
from catmc.theory.packing import PackingSet, packing_set
from catmc.theory.planning.curve import Need, Plan, PlanPoint
from catmc.theory.planning.pilot import plan_from_pilot
from catmc.theory.planning.simulated import plan
from catmc.theory.simulation import Simulation, simulate

__all__ = [
    "Assumption",
    "Bound",
    "LinkConstants",
    "LinkDesign",
    "Need",
    "PackingSet",
    "Plan",
    "PlanPoint",
    "Simulation",
    "average_hellinger",
    "average_kl",
    "bound_ratio",
    "design_link",
    "deviation_bound",
    "gap_factor",
    "hellinger_lower_bound",
    "kl_divergence",
    "kl_upper_bound",
    "link_constants",
    "lower_bound",
    "packing_set",
    "plan",
    "plan_from_pilot",
    "simulate",
    "squared_hellinger",
    "upper_bound",
]
