"""One sync of one Source, from start to end."""

from collections.abc import Sequence

from gitops_agent.model.changes import Outcome
from gitops_agent.model.errors import AgentError
from gitops_agent.model.objects import Obj
from gitops_agent.model.record import Entry
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.desired import desired_objects
from gitops_agent.plan.health_checks import compile_checks
from gitops_agent.plan.intent import Intent
from gitops_agent.reconcile.applying import apply_all, preview_all, refuse_invalid
from gitops_agent.reconcile.hooks import Hooks
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.planning import plan_apply
from gitops_agent.reconcile.pruning import note_rendered, prune
from gitops_agent.reconcile.rendering import current_render
from gitops_agent.reconcile.run import Run
from gitops_agent.reconcile.status import Status
from gitops_agent.reconcile.survey import take_survey
from gitops_agent.reconcile.waiting import wait_healthy


def sync_source(run: Run, obj: Obj) -> Outcome:
    """Never raises: a failure is the outcome's error, and the Source's status."""
    status, job, error = Status(run, obj), None, None
    try:
        job = Job(run, parse_source(obj))
        status.begin()
        _sync(job, status)
    except Exception as caught:
        error = AgentError.of(caught)
    outcome = status.end(job, error)
    run.observer.finished(outcome)
    return outcome


def _sync(job: Job, status: Status) -> None:
    """Any step may raise, and then the later ones don't run: that is why an error never prunes."""
    compile_checks(job.spec.health_checks)

    job.stage("fetch")
    artifact = job.run.inputs.fetch(job.source)
    job.revision = artifact.revision

    job.stage("render")
    snapshot = current_render(job, artifact)
    desired = desired_objects(snapshot.render.manifests, job.source, job.cluster.catalog)
    rendered = {item.ref for item in desired}
    hooks = Hooks(job, snapshot, rendered)

    survey = take_survey(job, rendered)
    intents = plan_apply(job, desired, survey, hooks.pending)
    refuse_invalid(job, intents)
    hooks.validate()

    if job.run.preview:
        applied = preview_all(job, intents)
        hooks.preview()
    else:
        _write_ahead(job, status, snapshot, intents, hooks)
        applied = apply_all(job, intents, hooks)
        if job.spec.wait:
            wait_healthy(job, applied)
        hooks.after_health()

    prune(job, {intent.item.ref for intent in applied}, survey)
    job.ledger.note_success(len(desired), job.spec.path)


def _write_ahead(job: Job, status: Status, snapshot: Snapshot, intents: Sequence[Intent], hooks: Hooks) -> None:
    """Objects are recorded before they are applied, so that a crash leaks none."""
    job.check()
    job.ledger.keep_snapshot(snapshot)
    hooks.begin()
    note_rendered(job, intents)
    announced = {intent.item.ref: Entry() for intent in intents if intent.writes}
    job.ledger.record.entries |= announced
    if writes := bool(announced or hooks.pending):
        job.ledger.save()
    status.applying(job, writes=writes)
