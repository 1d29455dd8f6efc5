"""What the agent remembers of a Source between turns. Losing it costs one whole sync."""

import math
import random
import threading
import time
from dataclasses import dataclass, field
from enum import Flag, auto

from gitops_agent.model.errors import AgentError

_FIRST_BACKOFF, _LONGEST_BACKOFF = 2, 300


class Cause(Flag):
    """Why a Source is in the queue."""

    DRIFT = auto()
    TIMER = auto()
    INPUTS = auto()
    """Something that it reads may have changed."""
    AGAIN = auto()
    """Sync it whole, even from the same inputs."""
    FULL_CHECK = auto()


NONE = Cause(0)


@dataclass
class Memory:
    uid: str
    causes: Cause = NONE
    fresh_after: float = -math.inf
    """What a remote said before this moment is too old for the pending causes."""
    generation: int = -1
    inputs: str = ""
    """What the last whole sync worked on."""
    error: AgentError | None = None
    settled: bool = False
    """It succeeded, and left nothing that only another sync would notice."""
    has_children: bool = False
    failures: int = 0
    retry_at: float = -math.inf
    reported: tuple[str, str] = ("", "")
    """The reason and revision of the last Event."""
    wake: threading.Event = field(default_factory=threading.Event)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, cause: Cause, fresh_after: float = -math.inf) -> None:
        with self._lock:
            self.causes |= cause
            self.fresh_after = max(self.fresh_after, fresh_after)
        self.wake.set()

    def take(self, causes: Cause = ~NONE) -> Cause:
        with self._lock:
            taken, self.causes = self.causes & causes, self.causes & ~causes
            return taken

    def back_off(self) -> float:
        """Count a failure, and give the pause before the next attempt."""
        self.failures += 1
        pause: float = min(_FIRST_BACKOFF * 2 ** min(self.failures - 1, 10), _LONGEST_BACKOFF) * random.uniform(
            0.9, 1.1
        )
        self.retry_at = time.monotonic() + pause
        return pause
