"""What a call gives back. Nothing in here holds a Secret's values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gitops_agent.model.changes import WRITES, Action, Change
from gitops_agent.model.errors import AgentError
from gitops_agent.model.objects import Ref
from gitops_agent.plan.compare import unified_diff
from gitops_agent.reconcile.job import Job
from gitops_agent.system.redaction import redact


@dataclass(frozen=True)
class Result:
    changes: tuple[Change, ...] = ()
    """One for each object. Their `before` and `after` are None: `diffs` shows those, masked."""
    diffs: Mapping[Ref, str] = field(default_factory=dict)
    """From `diff`: a unified diff for each object that would be written or deleted."""
    warnings: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        """Whether anything was created, configured or deleted, or would be."""
        return any(change.action in WRITES for change in self.changes)

    @property
    def held(self) -> tuple[Ref, ...]:
        """What pruning left in place, because deleting it is risky."""
        return tuple(change.ref for change in self.changes if change.action is Action.HELD)


class ObjectSetError(AgentError):
    """A call failed. `result` says what it had done by then."""

    def __init__(self, cause: AgentError, result: Result) -> None:
        super().__init__(cause.reason, _in_own_words(cause.message))
        self.permanent = cause.permanent
        self.result = result


def result_of(job: Job) -> Result:
    changes = list(job.changes.values())
    diffs = {
        change.ref: "\n".join(unified_diff(change.ref, change.before, change.after, _mask)) + "\n"
        for change in changes
        if change.action in WRITES and (change.before or change.after)
    }
    shown = (replace(change, note=_in_own_words(change.note), before=None, after=None) for change in changes)
    return Result(tuple(shown), diffs, tuple(map(_in_own_words, (*job.warnings, *job.notices))))


def _mask(text: str) -> str:
    return redact(text, keep_queries=True)


def _in_own_words(message: str) -> str:
    """The engine's advice names a Source's fields and the command's flags."""
    for theirs, ours in (
        ("set spec.force", "pass force=True"),
        ("with --purge", "with purge=True"),
        ("deletionPolicy is Orphan", "it is orphaned"),
        ("it has left the render", "it is not among the objects"),
        ("--kubeconfig", "kubeconfig"),
        ("--context", "context"),
    ):
        message = message.replace(theirs, ours)
    return redact(message)
