"""The kinds of member in the blend, slowest first. A new one is a module and a line here."""

from catmc.methods.blend.boosted import Boosted
from catmc.methods.blend.classes import Classes
from catmc.methods.blend.linear import Linear
from catmc.methods.blend.member import Member
from catmc.methods.blend.network import NetworkMember

MEMBERS: tuple[type[Member], ...] = (Boosted, Linear, NetworkMember, Classes)
