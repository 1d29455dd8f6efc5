"""Flux's objects as Sources."""

from gitops_agent.model.objects import GroupKind, Obj
from gitops_agent.translate.base import Surroundings, Translation

KINDS: tuple[GroupKind, ...] = ()
"""The kinds that `agent import` lists in a cluster."""


def is_foreign(obj: Obj) -> bool:
    """Whether the object is the tool's own, and so is translated or reported instead of being applied."""
    return False


def translate(obj: Obj, around: Surroundings) -> Translation:
    """`obj` has its namespace filled in. Never raises, whatever it holds."""
    return Translation()
