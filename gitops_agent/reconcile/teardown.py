"""Deletes a Source with its objects, and lets go of those that stay."""

from collections.abc import Collection
from dataclasses import replace

from gitops_agent.cluster.sources import source_ref
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.changes import Action, Outcome
from gitops_agent.model.errors import AgentError, Reason, TemporaryError
from gitops_agent.model.markers import OWNER_NAME, OWNER_NAMESPACE
from gitops_agent.model.objects import Obj, Ref
from gitops_agent.model.source import SourceId
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.evidence import applied_for
from gitops_agent.plan.hooks import Event
from gitops_agent.reconcile.hooks import Hooks
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.pruning import carry_out_verdicts, plan_prune, situation
from gitops_agent.reconcile.run import Run
from gitops_agent.reconcile.status import Status, outcome_of
from gitops_agent.reconcile.survey import take_survey


def tear_down(
    run: Run, obj: Obj, *, purge: bool = False, hooks: bool = True, confirmed: Collection[Ref] | None = None
) -> Outcome:
    """`confirmed` is what a person has agreed to lose. The Source stays while anything fails or is held."""
    status, job, error = Status(run, obj), None, None
    try:
        job = Job(run, parse_source(obj))
        _tear_down(job, status, purge, hooks, confirmed)
    except Exception as caught:
        error = AgentError.of(caught)
    outcome = outcome_of(SourceId.of(obj), job, error)
    if error and error.reason is Reason.HOOK_FAILED:
        outcome = replace(outcome, message=f"{outcome.message}. `agent delete --no-hooks` goes ahead without it")
    if not error:
        waits = "Not deleted yet: run `agent approve`, or mend the Source that cannot be rendered, and delete again"
        outcome = replace(outcome, message=waits if outcome.held else "Deleted")
    if job and job.has_ledger and (error or outcome.held) and not run.preview and run.may_write():
        try:
            job.ledger.save()
            status.deleting(job, outcome.message)
        except AgentError:
            pass  # The outcome already says what matters more.
    run.observer.finished(outcome)
    return outcome


def _tear_down(job: Job, status: Status, purge: bool, with_hooks: bool, confirmed: Collection[Ref] | None) -> None:
    survey = take_survey(job, ())
    if survey.unlisted and job.spec.deletion_policy == "Delete":
        kind, why = next(iter(survey.unlisted.items()))
        advice = "To delete the Source and leave its objects, set deletionPolicy: Orphan"
        raise TemporaryError(Reason.PRUNE_INCOMPLETE, f"cannot list {kind}: {why}. {advice}")
    at = replace(situation(job, survey), teardown=True, purge=purge)
    verdicts = plan_prune(job, (), survey, at)
    going = {verdict.leftover.ref for verdict in verdicts if verdict.action is Action.DELETED}
    if confirmed is not None and (news := going.difference(confirmed)):
        raise TemporaryError(Reason.INTERRUPTED, f"{min(news)} would go too, which was not shown; run this again")
    status.deleting(job, "Deleting the objects")
    held = any(verdict.action is Action.HELD for verdict in verdicts)
    snapshot = (
        job.ledger.trusted_snapshot() if with_hooks and job.spec.deletion_policy == "Delete" and not held else None
    )
    hooks = Hooks(job, snapshot, survey.owned.keys() - going) if snapshot else None
    if hooks:
        hooks.at_deletion(Event.PRE_DELETE)
    carry_out_verdicts(job, verdicts, survey, at)
    if hooks:
        hooks.at_deletion(Event.POST_DELETE)
    if job.run.preview or held:
        return
    job.each(lambda ref: _release(job, ref), [ref for ref in survey.owned if ref not in going])
    job.check()
    job.ledger.erase()
    job.run.cluster.delete(source_ref(job.source.id), uid=job.source.obj["metadata"]["uid"])


def _release(job: Job, ref: Ref) -> None:
    """Without owner labels, no later Source of the same name can take the object for its own and prune it."""
    for attempts_left in reversed(range(5)):
        job.check()
        live = job.cluster.get(ref, metadata_only=True)
        if live is None or applied_for(live) != job.source.id:
            return
        meta = {
            "resourceVersion": live["metadata"]["resourceVersion"],
            "labels": dict.fromkeys((OWNER_NAME, OWNER_NAMESPACE)),
        }
        try:
            job.cluster.patch(ref, {"metadata": meta})
            return
        except ApiError as error:
            if error.status != 409 or not attempts_left:
                raise
