"""One sync of one Source, from start to end."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from gitops_agent.model.catalog import Catalog
from gitops_agent.model.changes import Outcome
from gitops_agent.model.durations import parse_duration
from gitops_agent.model.errors import AgentError, PermanentError, Reason
from gitops_agent.model.objects import GroupKind, Obj, dig
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.desired import desired_objects
from gitops_agent.plan.health_checks import compile_checks
from gitops_agent.plan.intent import Intent
from gitops_agent.reconcile.adoption import AdoptingStatus, adopt
from gitops_agent.reconcile.applying import apply_all, preview_all, refuse_invalid
from gitops_agent.reconcile.certificates import Certificates
from gitops_agent.reconcile.control import Control, Superseded
from gitops_agent.reconcile.dependencies import refuse_cycle, require_dependencies
from gitops_agent.reconcile.drift import with_drift_policy
from gitops_agent.reconcile.hooks import Hooks
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.planning import plan_apply
from gitops_agent.reconcile.pruning import note_rendered, prune
from gitops_agent.reconcile.rendering import concealed, current_render
from gitops_agent.reconcile.rivals import refuse_rivals, spare_contested
from gitops_agent.reconcile.rollback import (
    begin_automatic,
    begin_requested,
    earlier_snapshot,
    resume_or_stay,
    without_obstacles,
)
from gitops_agent.reconcile.run import Run
from gitops_agent.reconcile.status import Status
from gitops_agent.reconcile.survey import take_survey
from gitops_agent.reconcile.teardown import tear_down_child
from gitops_agent.reconcile.waiting import wait_for_named, wait_healthy

_DISCOVERY_AGE = 60


class Ending(NamedTuple):
    outcome: Outcome | None
    """None if the sync gave way to a newer one."""
    job: Job | None


def sync_source(run: Run, obj: Obj, control: Control | None = None) -> Ending:
    """Never raises: a failure is the outcome's error, and the Source's status."""
    status, job, error = AdoptingStatus(run, obj), None, None
    if dig(obj, "spec", "suspend") and not run.with_suspended:
        return Ending(status.suspended(), None)
    try:
        job = Job(run, parse_source(obj), control)
        job.control.started(job)
        _sync(job, status)
    except Superseded:
        assert job
        with contextlib.suppress(AgentError):
            status.keep_record(job)
        return Ending(None, job)
    except Exception as caught:
        error = AgentError.of(caught)
    outcome = status.end(job, error)
    run.observer.finished(outcome)
    return Ending(outcome, job)


def _sync(job: Job, status: AdoptingStatus) -> None:
    _check_spec(job)
    try:
        with status.fetching():
            snapshot = concealed(earlier_snapshot(job)) if begin_requested(job) else _fetch_and_render(job)
        if snapshot:
            _reconcile(job, status, snapshot)
    except AgentError as error:
        if not begin_automatic(job, error):
            raise
        job.stage("roll back")
        _reconcile(job, status, concealed(earlier_snapshot(job)))


def _fetch_and_render(job: Job) -> Snapshot | None:
    """None if the cluster is known to match already."""
    job.stage("fetch")
    job.artifact = artifact = job.run.inputs.fetch(job.source)
    job.revision, job.inputs = artifact.revision, job.run.inputs.digest(job.source, artifact)
    if dig(job.source.obj, "status", "rollback"):
        resume_or_stay(job, job.revision, job.inputs)
    if not job.rollback:
        require_dependencies(job)
    if job.control.already_done(job.inputs):
        return None
    job.stage("render")
    job.cluster.rediscover(_DISCOVERY_AGE)
    return current_render(job, artifact)


def _reconcile(job: Job, status: AdoptingStatus, snapshot: Snapshot) -> None:
    """Any step may raise, and then the later ones don't run: that is why an error never prunes."""
    catalog = _catalog_for(job, snapshot)
    certificates = Certificates(job, desired_objects(snapshot.render.manifests, job.source, catalog))
    desired = certificates.desired
    rendered = {item.ref for item in desired}
    hooks = Hooks(job, snapshot, rendered)

    survey = take_survey(job, rendered)
    intents = plan_apply(job, desired, survey, hooks.pending)
    refuse_rivals(job, intents)
    intents = without_obstacles(job, intents)
    intents, job.compared = [with_drift_policy(job, intent) for intent in intents], True
    refuse_invalid(job, intents)
    if adopt(job, status, snapshot, intents):
        hooks = Hooks(job, snapshot, rendered)
    hooks.validate()

    if job.run.preview:
        applied = preview_all(job, intents)
        hooks.preview()
    else:
        _write_ahead(job, status, snapshot, intents, hooks)
        certificates.publish()
        with hooks.on_failure():
            applied = apply_all(job, intents, hooks)
            wait_healthy(job, applied if job.spec.wait else ())
            wait_for_named(job)
            hooks.after_health()
    certificates.publish(last=True)

    spare_contested(job, survey, rendered)
    prune(job, {intent.item.ref for intent in applied} | hooks.refs, survey, tear_down_child)
    job.ledger.note_success(len(desired), job.spec.path)


def _check_spec(job: Job) -> None:
    compile_checks(job.spec.health_checks)
    refuse_cycle(job)
    if parse_duration(job.spec.interval) < (shortest := job.run.inputs.limits.min_interval):
        message = f"spec.interval is under the limit of {shortest:g}s; lower that with --min-interval"
        raise PermanentError(Reason.LIMIT_EXCEEDED, message)


def _catalog_for(job: Job, snapshot: Snapshot) -> Catalog:
    """A kind that seems unknown may have been installed since the cluster was last asked."""
    catalog, kinds = job.cluster.catalog, {(m.obj["apiVersion"], m.obj["kind"]) for m in snapshot.render.manifests}
    known = all(catalog.find(GroupKind("", kind), version) for version, kind in kinds)
    return catalog if known else job.cluster.rediscover((datetime.now(UTC) - job.now).total_seconds())


def _write_ahead(job: Job, status: Status, snapshot: Snapshot, intents: Sequence[Intent], hooks: Hooks) -> None:
    """Objects are recorded before they are applied, so that a crash leaks none."""
    job.check()
    job.ledger.keep_snapshot(snapshot)
    job.applied_snapshot, job.ledger.record.rollback = job.ledger.snapshot_digest, job.rollback
    hooks.begin()
    note_rendered(job, intents)
    announced = [intent.item.ref for intent in intents if intent.writes]
    job.ledger.announce(announced)
    if (writes := bool(announced or hooks.pending)) or job.rollback:
        job.ledger.save()
    status.applying(job, writes=writes)
