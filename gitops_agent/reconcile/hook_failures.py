"""Keeps a hook's failure on record, so that nothing runs a failed migration again unasked."""

import contextlib
from collections.abc import Iterable

from gitops_agent.model.errors import AgentError, PermanentError, Reason
from gitops_agent.model.record import FailedHook
from gitops_agent.plan.conditions import shorten
from gitops_agent.plan.hooks import Hook
from gitops_agent.reconcile.job import Job
from gitops_agent.system.redaction import redact


class HookFailures:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._ledger = job.ledger
        self._generation: int = job.source.obj["metadata"].get("generation", 1)

    def note(self, hook: Hook, message: str) -> None:
        """Saved at once, as the hook's policy may be about to delete the only other trace."""
        self._ledger.record.failed_hook = FailedHook(hook.run, self._generation, shorten(redact(message)))
        with contextlib.suppress(AgentError):  # The hook stays the cause, and the sync's end saves again.
            self._ledger.save()

    def note_request(self) -> None:
        """The sync that was asked for may not get as far as the hook, and its retries are nobody's request."""
        record = self._ledger.record
        if record.failed_hook and not self._job.control.routine:
            record.failed_hook = record.failed_hook._replace(generation=0)

    def may_retry(self, hook: Hook) -> bool:
        """Someone has asked, or has changed the spec since it failed."""
        failed = self._of(hook)
        return not self._job.control.routine or (failed is not None and failed.generation != self._generation)

    def refuse_unasked(self, hooks: Iterable[Hook]) -> None:
        for hook in hooks:
            if (failed := self._of(hook)) and not self.may_retry(hook):
                raise PermanentError(Reason.HOOK_FAILED, failed.message)

    def started(self, hook: Hook) -> None:
        if self._of(hook):
            self.forget()
            self._ledger.save()

    def forget(self) -> None:
        self._ledger.record.failed_hook = None

    def _of(self, hook: Hook) -> FailedHook | None:
        failed = self._ledger.record.failed_hook
        return failed if failed and failed.run == hook.run else None
