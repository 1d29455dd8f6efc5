"""One sync of one Source: what its steps share, and the ways in which they work, wait and report."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from datetime import UTC, datetime
from typing import TypeVar

from gitops_agent.model.changes import Change
from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.objects import Ref
from gitops_agent.model.source import Source
from gitops_agent.reconcile.ledger import Ledger
from gitops_agent.reconcile.run import Run

T = TypeVar("T")
R = TypeVar("R")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Job:
    def __init__(self, run: Run, source: Source) -> None:
        self.run = run
        self.source = source
        self.spec = source.spec
        self.cluster = run.cluster
        self.now = datetime.now(UTC)
        self.revision = ""
        self.changes: dict[Ref, Change] = {}
        self.warnings: list[str] = []
        self.notices: list[str] = []
        self.hooks: list[str] = []
        self.refresh = run.refresh and source.id in run.selected
        self._ledger: Ledger | None = None

    @property
    def ledger(self) -> Ledger:
        self._ledger = self._ledger or Ledger(self.run.cluster, self.source)
        return self._ledger

    @property
    def has_ledger(self) -> bool:
        return self._ledger is not None

    def stage(self, name: str, total: int = 0) -> None:
        self.check()
        self.run.observer.stage(self.source.id, name, total)

    def progress(self, done: int, detail: str = "") -> None:
        self.run.observer.progress(self.source.id, done, detail)

    def report(self, change: Change) -> None:
        self.changes[change.ref] = change

    def check(self) -> None:
        """Called before each write and during each wait."""
        if self.run.stop.is_set():
            raise TemporaryError(Reason.INTERRUPTED, "the sync was interrupted; the next one carries on from here")
        if not self.run.may_write():
            raise TemporaryError(Reason.INTERRUPTED, "the agent could not renew its Lease, so it stopped writing")

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do requests concurrently. Nothing is still under way when this returns or raises."""
        todo = list(items)
        if len(todo) <= 1:
            return [work(item) for item in todo]
        futures = [self.run.requests.submit(work, item) for item in todo]
        try:
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])

    def polls(self, seconds: float) -> Iterator[None]:
        """Yields at once, then after growing pauses, and a last time when `seconds` are up."""
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        yield
        while (left := deadline - time.monotonic()) > 0:
            self.run.stop.wait(min(pause, left))
            self.check()
            pause = min(pause * 1.4, _LONGEST_PAUSE)
            yield

    def delete_and_wait(self, ref: Ref, uid: str, *, version: str = "", propagation: str = "Background") -> bool:
        """Make way for an object of the same name. False if the old one is still there when the time is up."""
        if not self.cluster.delete(ref, uid=uid, version=version, propagation=propagation):
            return True
        for _ in self.polls(self.source.timeout):
            live = self.cluster.get(ref, metadata_only=True)
            if live is None or live["metadata"]["uid"] != uid:
                return True
        return False
