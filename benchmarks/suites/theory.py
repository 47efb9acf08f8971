"""The convex estimator's error against cells, rank, size and K, beside the theorems' exponents.

Also how the best link's constant grows with K, and the simulator's speed. It redraws the pictures
of docs/method.md.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

import catmc
from benchmarks.harness import HERE, print_table
from catmc import theory
from catmc.links import CumulativeLogit, MultinomialLogit

USUAL = False
IMAGES = HERE.parent / "docs" / "images"
ALPHA, REPEATS = 3.0, 3
CENTRE = {"cells": 20_000, "rank": 2, "size": 200, "levels": 5, "designed": False}
LEVELS = (2, 3, 5, 8, 12)
# Each sweep: what varies, its values, and what else differs from the centre.
SWEEPS = {
    "cells m": ("cells", (2500, 5000, 10_000, 20_000, 40_000), {}),
    "rank r": ("rank", (1, 2, 4, 8), {}),
    "size d1 = d2": ("size", (150, 200, 300, 400), {}),
    "K, cumulative logit": ("levels", LEVELS, {}),
    "K, designed link": ("levels", LEVELS, {"designed": True}),
}
LARGE = [
    sys.executable,
    "-c",
    "from catmc import links, theory; link = links.CumulativeLogit([-3, -1.8, -0.3, 1.2]);"
    "truth = theory.simulate((480_000, 17_770), 10, link, 1e8, sampling='heavy-tailed');"
    "print('figure cells', sum(len(rows) for rows, _, _ in truth.blocks()))",
]
CURVES = ("paper's radius", "true radius", "Theorem 1", "Theorem 2")


def run(bench):
    IMAGES.mkdir(exist_ok=True)
    if bench.wants("links"):
        draw_links()
    if bench.wants("design"):
        design()
    if bench.wants("rates"):
        rates(bench.threads)
    if bench.wants("simulator"):
        bench.show(
            "100 million heavy-tailed ratings", [bench.command("simulate", LARGE)], ["cells"]
        )


def errors(threads, cells, rank, size, levels, designed):
    """Mean squared errors at two radii, the two bounds, and the error of predicting zero."""
    cuts = np.linspace(-ALPHA, ALPHA, levels + 1)[1:-1]
    link = theory.design_link(levels, ALPHA).link if designed else CumulativeLogit(cuts)
    found = []
    for seed in range(REPEATS):
        truth = theory.simulate((size, size), rank, link, cells, bound=ALPHA, random_state=seed)
        latent, seen = truth.latent(), truth.observations()
        fits = (
            catmc.ConvexCompleter(link=link, bound=ALPHA, n_jobs=threads, **radius).fit(seen)
            for radius in ({"rank": rank}, {"radius": truth.nuclear_norm})
        )
        found.append([np.mean((guess - latent) ** 2) for guess in (*(f.latent() for f in fits), 0)])
    paper, true, zero = np.mean(found, axis=0)
    problem = link, ALPHA, (size, size), rank, cells
    # Theorem 2's rate, without the cap of 1/1024.
    lower = theory.lower_bound(*problem, c1=np.inf).formula
    return paper, true, theory.upper_bound(*problem, simplified=True).formula, lower, zero


def rates(threads):
    figure = Figure((9, 5.8), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    exponents, raw = [["against", *CURVES]], [["against", "value", *CURVES, "predicting zero"]]
    for ax, (title, (name, values, other)) in zip(panels, SWEEPS.items(), strict=True):
        found = np.array([errors(threads, **CENTRE | other | {name: v}) for v in values], float)
        slopes = [slope(values, curve) for curve in found.T[:4]]
        exponents.append([title, *("none" if np.isnan(s) else f"{s:+.2f}" for s in slopes)])
        raw += [
            [title, str(v), *map("{:.3g}".format, f)] for v, f in zip(values, found, strict=True)
        ]
        upper = found[:, 2] * found[0, 1] / found[0, 2]
        ax.loglog(values, found[:, 0], "s-", label="radius of equation 3")
        ax.loglog(values, found[:, 1], "o-", label="radius = the true nuclear norm")
        ax.loglog(values, upper, "k--", linewidth=1, label="Theorem 1, scaled to the first point")
        ax.loglog(values, found[:, 4], ":", color="grey", label="predicting zero")
        ax.set_xticks(values, [f"{v:,}" for v in values], size=8)
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.set(xlabel=title, ylabel="mean squared error", ylim=(0.1, 12))
        ax.set_title("fitted {:+.2f} and {:+.2f}\nTheorem 1: {:+.2f}".format(*slopes), size=9)
    spare.legend(*ax.get_legend_handles_labels(), loc="center", frameon=False, fontsize=9)
    spare.set_axis_off()
    save(figure, "rates")
    print_table("Mean squared error of the scores", raw)
    print_table("Fitted exponents", exponents)


def slope(x, y):
    """The exponent over the points where there is a value; NaN if they are fewer than three."""
    known = np.isfinite(y)
    return np.polyfit(np.log(x)[known], np.log(y)[known], 1)[0] if known.sum() > 2 else np.nan


def design():
    levels, leads = (2, 3, 4, 6, 8, 12, 16, 24), (1, 1.5)
    found = np.array([[theory.design_link(k, 1, lead=g).difficulty for k in levels] for g in leads])
    lines = [["lead", *(f"K = {k}" for k in levels), "exponent from K = 8"]]
    for lead, least in zip(leads, found, strict=True):
        lines.append(
            [str(lead), *map("{:.1f}".format, least), f"{slope(levels[4:], least[4:]):.2f}"]
        )
    print_table("The least K L / beta at alpha = 1, with even shares", lines)


def draw_links():
    """The paper's Figure 1 gives no parameters; the first link has its K and alpha."""
    slopes, x = np.linspace(-1.5, 1.5, 5), np.linspace(-10, 10, 401)
    links = {
        "equation 2, as in Figure 1": MultinomialLogit(-8 / 3 * slopes**2, slopes),
        "design_link(5, 10, lead=1.5)": theory.design_link(5, 10, lead=1.5).link,
        "design_link(5, 10)": theory.design_link(5, 10).link,
    }
    figure = Figure((9, 3), layout="constrained")
    for ax, (title, link) in zip(figure.subplots(1, 3, sharey=True), links.items(), strict=True):
        curves = ax.plot(x, link.probabilities(x))
        difficulty = theory.link_constants(link, 10).difficulty
        ax.set_title(f"{title}\nK L / beta = {difficulty:,.0f}", size=10)
        ax.set(xlabel="score x", ylim=(0, 1))
    figure.legend(curves, [f"$f_{k}$" for k in range(1, 6)], loc="outside right center")
    save(figure, "links")


def save(figure, name):
    figure.savefig(IMAGES / f"{name}.png", dpi=90, metadata={"Software": None})
