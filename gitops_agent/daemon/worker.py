"""A Source's turn: does the least that its causes ask for, and plans the next one."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from gitops_agent.cluster.client import Cluster
from gitops_agent.cluster.sources import request_sync, set_finalizer
from gitops_agent.daemon.drift import DriftWatches
from gitops_agent.daemon.finalizer import finalize
from gitops_agent.daemon.memory import Cause, Memory
from gitops_agent.daemon.metrics import Metrics
from gitops_agent.daemon.news import tell_outcome, tell_repair
from gitops_agent.daemon.polls import Poll, Polls
from gitops_agent.daemon.settings import Settings
from gitops_agent.daemon.source_cache import SourceCache
from gitops_agent.daemon.timers import Timers
from gitops_agent.model.changes import Change, Outcome
from gitops_agent.model.errors import AgentError, PermanentError, Reason
from gitops_agent.model.markers import REFRESH_REQUESTED, REPORT_REQUESTED, SYNC_REQUESTED
from gitops_agent.model.objects import Obj, Ref, annotations, dig
from gitops_agent.model.source import Source, SourceId
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.health import condition
from gitops_agent.reconcile.control import Control
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.pipeline import sync_source
from gitops_agent.reconcile.repair import repair_from_snapshot
from gitops_agent.reconcile.rollback import open_rollback_request
from gitops_agent.reconcile.run import Run
from gitops_agent.reconcile.status import Status, open_request, wanted_with_sync
from gitops_agent.system.work_queue import Turn

_log = logging.getLogger(__name__)

_LOOK = Cause.TIMER | Cause.INPUTS


@dataclass
class Workplace:
    """What the turns of one term share."""

    settings: Settings
    sources: SourceCache
    polls: Polls
    drift: DriftWatches
    timers: Timers
    metrics: Metrics
    enqueue: Callable[[SourceId, Cause], bool]
    may_write: Callable[[SourceId], bool]
    stop: threading.Event = field(default_factory=threading.Event)


def take_turn(place: Workplace, obj: Obj, memory: Memory, turn: Turn) -> None:
    worker = _Worker(place, obj, memory, turn)
    try:
        with place.polls.since(memory.fresh_after) as poll:
            worker.work(poll)
    except Exception as caught:
        _log.error("%s", AgentError.of(caught).message, extra={"source": worker.source})
        worker.again(memory.back_off())


class _Worker(Control):
    def __init__(self, place: Workplace, obj: Obj, memory: Memory, turn: Turn) -> None:
        super().__init__(turn)
        self._place, self._obj, self._memory = place, obj, memory
        self.wake = memory.wake
        self.source = SourceId.of(obj)
        self._causes = memory.take()
        # The causes were taken after the Source was read, so read it again: no change may go without its turn.
        self._obj = place.sources.get(self.source) or obj
        self.routine = not open_request(self._obj)
        self._skipped = False
        self._looked = Cause(0)
        """Causes that a wait has answered for now, and that still need their turn."""

    def work(self, poll: Poll) -> None:
        place, memory = self._place, self._memory
        run = Run(place.settings.targets, poll.inputs, place.sources, finalized=True, memo=poll.memo)
        run.may_write, run.stop = place.may_write, place.stop
        if notifier := place.settings.notifier:
            run.status_changed = notifier.status_changed
        if self._obj["metadata"].get("deletionTimestamp"):
            self._finalize(run)
            return
        if (obj := set_finalizer(run.cluster, self._obj, present=True)) is None or obj["metadata"].get(
            "deletionTimestamp"
        ):
            return
        self._obj = obj
        if memory.error and not memory.inputs and time.monotonic() < memory.retry_at:
            self._causes &= ~Cause.TIMER  # The fetch itself is failing, so a poll would be a retry.
        place.drift.begin(self.source)
        try:
            if Cause.DRIFT in self._causes and not dig(obj, "spec", "suspend"):
                self._repair(run)
            if self._causes & ~Cause.DRIFT:
                self._sync(run)
        finally:
            place.drift.end(self.source)

    def again(self, delay: float) -> None:
        self._place.timers.after(self.source, "again", delay, partial(self._place.enqueue, self.source, Cause.AGAIN))

    # What the pipeline asks and tells.

    def already_done(self, inputs: str) -> bool:
        memory, error = self._memory, self._memory.error
        if memory.generation < 0:
            self._recall_failed_hook(inputs)
            error = memory.error
        if (memory.generation, memory.inputs) != (self._obj["metadata"]["generation"], inputs):
            return False
        assert self._job
        if error and error.reason is Reason.ROLLED_BACK and not self._job.rollback:
            return False
        if error and error.reason is Reason.HOOK_FAILED and error.permanent and not open_request(self._obj):
            self._skipped = True
            raise error.bare()
        if self._causes & ~(_LOOK | Cause.DRIFT) or wanted_with_sync(self._obj, REPORT_REQUESTED):
            return False
        if (
            error
            and self.routine
            and Cause.INPUTS not in self._causes
            and error.reason is not Reason.DEPENDENCY_NOT_READY
        ):
            self._skipped = True
            raise error.bare()
        # A parent is Ready at a revision only when its children are.
        current = not memory.has_children or self._job.revision == dig(self._obj, "status", "lastAppliedRevision")
        settled = not error and memory.settled and current
        self._skipped = settled and self._place.drift.covers(self.source, self._unrestricted(self._job))
        return self._skipped

    def superseded(self, inputs: str) -> bool:
        memory, newest = self._memory, self._place.sources.get(self.source)
        if self._job is None or dig(newest, "metadata", "generation") != self._obj["metadata"]["generation"]:
            return self._job is not None
        if open_rollback_request(newest) not in ("", open_rollback_request(self._obj)):
            return True
        if not (causes := memory.take(_LOOK)):
            return False
        self._looked |= causes
        try:
            with self._place.polls.since(memory.fresh_after) as poll:
                known = (inputs, *(self._job.rollback.bad_inputs if self._job.rollback else ()))
                return poll.inputs.digest(self._job.source, poll.inputs.fetch(self._job.source)) not in known
        except AgentError:
            return False

    def drifted(self, among: Collection[Ref]) -> Collection[Ref]:
        if self._job:
            self._track(self._job)
        return self._place.drift.take(self.source, among)

    def repaired(self, change: Change) -> None:
        place = self._place
        pause = place.drift.note_repair(self.source, change.ref)
        tell_repair(place.settings.targets.home, place.metrics, self._obj, change, pause)

    def postponed(self, ref: Ref, until: datetime | None) -> None:
        self._place.drift.postpone(
            self.source, ref, (until - datetime.now(UTC)).total_seconds() + 0.05 if until else None
        )

    def newest_revision(self, source: Source) -> str:
        with self._place.polls.since(time.monotonic() - 1) as poll:
            return poll.inputs.fetch(source).revision

    def behind(self, dependency: SourceId, revision: str) -> None:
        obj = self._place.sources.get(dependency)
        if (
            not self._place.enqueue(dependency, Cause.TIMER)
            and obj
            and annotations(obj).get(SYNC_REQUESTED) != revision
        ):
            request_sync(self._place.settings.targets.home, obj, revision)  # It is another shard's.

    # The three kinds of work.

    def _sync(self, run: Run) -> None:
        started = time.monotonic()
        if Cause.FULL_CHECK in self._causes:
            run.recheck = True
        if wanted_with_sync(self._obj, REFRESH_REQUESTED):
            run.refresh, run.selected = True, {self.source}
        self._obj = self._place.sources.get(self.source, self._obj) if Cause.DRIFT in self._causes else self._obj
        outcome, job = sync_source(run, self._obj, self)
        self._place.metrics.polls.inc()
        if outcome is None or self._looked:
            self._place.enqueue(self.source, Cause.AGAIN if outcome is None else self._looked)
        if job and not (self._skipped and self._place.drift.knows(self.source)):
            self._watch_objects(job, surveyed=bool(job.changes))
        if outcome and not self._skipped:
            self._remember(outcome, job)
            tell_outcome(run.cluster, self._place.metrics, self._obj, self._memory, outcome, time.monotonic() - started)
        elif outcome and outcome.error and not self._memory.error:
            self.again(self._memory.back_off())  # Only the status could not be written.

    def _repair(self, run: Run, refs: Collection[Ref] | None = None) -> None:
        if not (refs := self._place.drift.take(self.source) if refs is None else refs):
            return
        job = Job(run, parse_source(self._obj), self)
        try:
            whole = repair_from_snapshot(job, refs)
            Status(run, self._obj).keep_record(job)
        except AgentError as error:
            _log.warning("cannot repair drift: %s", error.message, extra={"source": self.source})
            for ref in refs:
                self.postponed(ref, None)
            if error.reason is Reason.PLUGIN_FAILED and not self._memory.error:
                self._causes |= Cause.AGAIN  # So that the status tells of it.
            return
        self._track(job)
        if not whole and (not (error_now := self._memory.error) or error_now.reason is Reason.ROLLED_BACK):
            self._causes |= Cause.AGAIN

    def _finalize(self, run: Run) -> None:
        memory = self._memory
        self._place.drift.forget(self.source)
        self._place.timers.cancel(self.source)
        earlier = memory.error if memory.generation == self._obj["metadata"]["generation"] else None
        if outcome := finalize(run, self._obj, self, self._place.settings.namespace, earlier):
            memory.generation, memory.error = self._obj["metadata"]["generation"], outcome.error
            if outcome.message:
                _log.warning("%s", outcome.message, extra={"source": self.source})
            self.again(min(memory.back_off(), 30) if outcome.message else 1)

    # Afterwards.

    def _watch_objects(self, job: Job, *, surveyed: bool) -> None:
        """Also after a failed fetch, since drift is repaired while the remote is down."""
        try:
            first = not self._place.drift.knows(self.source)
            self._track(job)
            if first and not surveyed and job.ledger.record.entries:
                self._obj = self._place.sources.get(self.source, self._obj)
                self._repair(job.run, [ref for ref, entry in job.ledger.record.entries.items() if entry.digest])
        except AgentError as error:
            _log.debug("cannot watch its objects: %s", error.message, extra={"source": self.source})

    def _track(self, job: Job) -> None:
        self._place.drift.track(job.source, self._unrestricted(job), job.ledger.record.entries)

    def _unrestricted(self, job: Job) -> Cluster:
        return job.run.targets.unrestricted(job.source, job.run.inputs.reader(job.source))

    def _remember(self, outcome: Outcome, job: Job | None) -> None:
        memory, error = self._memory, outcome.error
        inputs = job.inputs if job else ""
        if not error or (memory.generation, memory.inputs) != (self._obj["metadata"]["generation"], inputs):
            memory.failures = 0
        memory.generation, memory.inputs, memory.error = (
            self._obj["metadata"]["generation"],
            inputs,
            error and error.bare(),
        )
        memory.has_children = bool(job and (job.spec.wait or job.spec.wait_for) and any(map(job.is_child, job.changes)))
        memory.settled = bool(job and not error and not job.unsettled and not job.warnings)
        self._place.timers.cancel(self.source, "again")
        delays = [(job.due - datetime.now(UTC)).total_seconds() + 0.05] if job and job.due else []
        if error:
            pause = memory.back_off()
            delays += [] if error.permanent else [pause]
        if delays:
            self.again(max(min(delays), 0.5))

    def _recall_failed_hook(self, inputs: str) -> None:
        """A restart is no reason to run a failed migration again."""
        stalled, generation = condition(self._obj, "Stalled"), self._obj["metadata"]["generation"]
        failed = (stalled.get("status"), stalled.get("reason"), stalled.get("observedGeneration")) == (
            "True",
            Reason.HOOK_FAILED,
            generation,
        )
        record = self._job.ledger.record if failed and self._job else None
        if record and (
            record.release.name.startswith(inputs) or (record.rollback and inputs in record.rollback.bad_inputs)
        ):
            memory = self._memory
            memory.generation, memory.inputs = generation, inputs
            memory.error = PermanentError(Reason.HOOK_FAILED, stalled["message"])
