"""Replay labelling on data whose labels are known, to measure what a strategy saves."""

from influsub_al.simulation.curves import Curves, Scorer, Strategy, replay
from influsub_al.simulation.savings import Saving, labels_saved
from influsub_al.simulation.strategies import influence, margin, random
from influsub_al.simulation.summary import Simulation
from influsub_al.simulation.trial import simulate

__all__ = [
    "Curves",
    "Saving",
    "Scorer",
    "Simulation",
    "Strategy",
    "influence",
    "labels_saved",
    "margin",
    "random",
    "replay",
    "simulate",
]
