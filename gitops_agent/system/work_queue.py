"""A queue that merges duplicates, works on one key at a time, and works on it again if it was added meanwhile."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


_SILENCE = 2


class Turn:
    """One piece of work. It counts against the number of workers only while it is getting somewhere.

    So neither a wait nor a server that hangs keeps a worker from the others.
    """

    def __init__(self, changed: threading.Condition) -> None:
        self._changed = changed
        self._aside = False
        self.last_progress = time.monotonic()

    @property
    def counts_until(self) -> float:
        return 0 if self._aside else self.last_progress + _SILENCE

    def step_aside(self) -> None:
        with self._changed:
            self._aside = True
            self._changed.notify_all()

    def step_in(self) -> None:
        """Never blocks, since what is half done is worth more than what has not begun."""
        self._aside = False


class WorkQueue(Generic[K]):
    def __init__(self, workers: int, work: Callable[[K, Turn], None]) -> None:
        self._workers = workers
        self._work = work
        self._waiting: dict[K, None] = {}
        self._running: dict[K, Turn] = {}
        self._changed = threading.Condition()
        self._closed = False
        self.last_progress = time.monotonic()
        threading.Thread(target=self._dispatch, name="queue", daemon=True).start()

    @property
    def depth(self) -> int:
        return len(self._waiting)

    @property
    def running(self) -> dict[K, Turn]:
        with self._changed:
            return dict(self._running)

    def add(self, key: K) -> None:
        with self._changed:
            self._waiting[key] = None
            self._changed.notify_all()

    def close(self, timeout: float | None = None) -> bool:
        """Start nothing more, and say whether what was running has ended."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            return self._changed.wait_for(lambda: not self._running, timeout)

    def _dispatch(self) -> None:
        with self._changed:
            while not self._closed:
                self.last_progress = now = time.monotonic()
                busy = [until for turn in self._running.values() if (until := turn.counts_until) > now]
                key = next((key for key in self._waiting if key not in self._running), None)
                if key is None or len(busy) >= self._workers:
                    self._changed.wait(5 if key is None else min(5, min(busy) - now))
                    continue
                del self._waiting[key]
                self._running[key] = turn = Turn(self._changed)
                threading.Thread(target=self._take, args=(key, turn), name=f"work {key}", daemon=True).start()

    def _take(self, key: K, turn: Turn) -> None:
        try:
            self._work(key, turn)
        finally:
            with self._changed:
                del self._running[key]
                self._changed.notify_all()
