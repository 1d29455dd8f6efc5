"""Finds the installed plugins, once for each import path."""

import sys
import threading
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import EntryPoint, distributions

from gitops_agent.plugins.base import Plugin

_GROUP = "gitops_agent.plugins"
_METHODS = [name for name in vars(Plugin) if not name.startswith("_")]

_lock = threading.RLock()


@dataclass(frozen=True)
class Installed:
    name: str
    version: str
    plugin: Plugin | BaseException
    """Or what kept it from loading."""
    methods: frozenset[str]
    """Those that it overrides. One that did not load counts as having all, since it might have vetoed anything."""


def installed() -> tuple[Installed, ...]:
    """In the order of their names."""
    with _lock:
        return _scan(tuple(sys.path))


@lru_cache(maxsize=1)
def _scan(_path: tuple[str, ...]) -> tuple[Installed, ...]:
    found: dict[tuple[str, str], Installed] = {}
    for distribution in distributions():
        try:
            # `entry_points()` would parse the file of every distribution, and fail on any that is damaged.
            if _GROUP not in (distribution.read_text("entry_points.txt") or ""):
                continue
        except (OSError, ValueError):
            continue
        try:
            for point in distribution.entry_points.select(group=_GROUP):
                if (key := (point.name, distribution.name)) not in found:
                    found[key] = _load(point, distribution.version)
        except Exception as error:
            name = str(distribution.name)
            found[name, name] = Installed(name, "", error, frozenset(_METHODS))
    return tuple(sorted(found.values(), key=lambda each: each.name))


def _load(point: EntryPoint, version: str) -> Installed:
    try:
        target = point.load()
        if not (isinstance(target, type) and issubclass(target, Plugin)):
            raise TypeError(f"{point.value} is not a subclass of gitops_agent.plugins.Plugin")
        plugin = target()
    except (Exception, SystemExit) as error:
        return Installed(point.name, version, error, frozenset(_METHODS))
    own = frozenset(name for name in _METHODS if getattr(target, name) is not getattr(Plugin, name))
    return Installed(point.name, version, plugin, own)
