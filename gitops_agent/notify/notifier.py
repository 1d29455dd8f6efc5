"""Delivers notifications in the background."""

from gitops_agent.cluster.targets import Targets
from gitops_agent.model.objects import Obj


class Notifier:
    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    def status_changed(self, before: Obj, after: Obj) -> None:
        """The Source before and after a write of its status. Never blocks, and never raises."""

    def close(self) -> None:
        """Gives what is still queued a short while."""
