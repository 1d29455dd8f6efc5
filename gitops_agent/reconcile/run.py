"""What the syncs of one run share."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gitops_agent.cluster.client import Cluster
from gitops_agent.model.changes import Outcome
from gitops_agent.model.objects import Obj
from gitops_agent.model.source import SourceId
from gitops_agent.reconcile.inputs import Inputs
from gitops_agent.system.memo import Memo

_REQUESTS_AT_ONCE = 8


class Observer:
    """Told how syncs are going, from many threads."""

    def stage(self, source: SourceId, name: str, total: int = 0) -> None:
        """A stage of `total` objects begins."""

    def progress(self, source: SourceId, done: int, detail: str = "") -> None:
        """`done` more objects of the stage are through."""

    def finished(self, outcome: Outcome) -> None:
        """A sync has ended."""


@dataclass
class Run:
    cluster: Cluster
    inputs: Inputs
    sources: dict[SourceId, Obj]
    """Every Source that is known, not only those being synced: any of them may claim an object."""
    selected: set[SourceId] = field(default_factory=set)
    preview: bool = False
    """Write nothing."""
    refresh: bool = False
    """Render the selected Sources again, and compare every object, whatever is stored."""
    observer: Observer = field(default_factory=Observer)
    may_write: Callable[[], bool] = lambda: True
    stop: threading.Event = field(default_factory=threading.Event)
    memo: Memo = field(default_factory=Memo)
    requests: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_REQUESTS_AT_ONCE))
