"""Deletes a Source with its objects, and lets go of those that stay."""

import contextlib
import logging
from collections.abc import Collection
from dataclasses import replace

from gitops_agent.cluster.events import emit
from gitops_agent.cluster.sources import set_finalizer, source_ref
from gitops_agent.cluster.vault import Vault
from gitops_agent.model.changes import Action, Change, Outcome
from gitops_agent.model.errors import AgentError, Reason, TemporaryError
from gitops_agent.model.objects import Obj, Ref, dig
from gitops_agent.model.source import SourceId
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.hooks import Event
from gitops_agent.plugins.failures import PluginError
from gitops_agent.reconcile.children import child_id
from gitops_agent.reconcile.control import Control
from gitops_agent.reconcile.hooks import Hooks
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.leaving import goes_with_other_tool, hook_objects, next_manager, unmark
from gitops_agent.reconcile.leaving import release as release
from gitops_agent.reconcile.pruning import carry_out_verdicts, plan_prune, situation
from gitops_agent.reconcile.rivals import spare_contested
from gitops_agent.reconcile.run import Observer, Run
from gitops_agent.reconcile.status import Status, outcome_of
from gitops_agent.reconcile.survey import take_survey

_log = logging.getLogger(__name__)

_DELETE_AGAIN = "Deleting again goes ahead without it"


def tear_down(
    run: Run,
    obj: Obj,
    control: Control | None = None,
    *,
    purge: bool = False,
    hooks: bool = True,
    confirmed: Collection[Ref] | None = None,
    leave: bool = False,
) -> Outcome:
    """`confirmed` is what a person has agreed to lose. The Source stays while anything fails or is held.

    With `leave`, nothing but the Source is deleted, and no hook runs.
    """
    status, job, error = Status(run, obj), None, None
    try:
        job = Job(run, parse_source(obj), control)
        if leave:
            _leave(job)
        else:
            _tear_down(job, status, purge, hooks, confirmed)
    except Exception as caught:
        error = AgentError.of(caught)
    outcome = outcome_of(SourceId.of(obj), job, error)
    if error and error.reason is Reason.HOOK_FAILED:
        outcome = replace(outcome, message=f"{outcome.message}. `agent delete --no-hooks` goes ahead without it")
    if not error:
        waits = "Not deleted yet: run `agent approve`, or mend the Source that cannot be rendered, and delete again"
        outcome = replace(outcome, message=waits if outcome.held else "Orphaned" if leave else "Deleted")
    if (
        job
        and (error or outcome.held)
        and (run.finalized or not leave)
        and not run.preview
        and run.may_write(job.source.id)
    ):
        with contextlib.suppress(AgentError):  # The outcome already says what matters more.
            job.ledger.save()
        with contextlib.suppress(AgentError):
            status.deleting(job, outcome.message, stuck=True)
    run.observer.finished(outcome)
    return outcome


def tear_down_child(parent: Job, ref: Ref, preview: bool) -> Outcome:
    child = child_id(ref)
    if child in parent.run.above or (obj := parent.run.cluster.get(ref)) is None:
        return Outcome(child)
    run = replace(parent.run, preview=preview, observer=Observer(), above=(*parent.run.above, parent.source.id))
    with contextlib.nullcontext() if preview else run.lock(child):
        if not dig(obj, "spec", "suspend") and not goes_with_other_tool(run.cluster, obj):
            return tear_down(run, obj)
        if not preview:
            orphan(run, obj)
        return Outcome(child)


def orphan(run: Run, obj: Obj) -> None:
    """Delete only the Source. Its objects lose their owner labels, as far as they can be reached.

    This is the way out when all else fails, so no plugin can stand in it.
    """
    with contextlib.suppress(AgentError):
        job, remaining = Job(run, parse_source(obj)), list[Ref]()
        with contextlib.suppress(AgentError):
            remaining = list(job.ledger.record.entries)
            job.bypass_plugins()
            remaining = list(take_survey(job, ()).owned)
            job.each(lambda ref: release(job, ref), remaining)
        _finalize(job, remaining, must_succeed=False)
    _remove(run, obj)


def _leave(job: Job) -> None:
    """Child Sources keep their labels, by which the command finds them next."""
    job.bypass_plugins()
    survey = take_survey(job, ())
    if survey.unlisted:
        kind, why = next(iter(survey.unlisted.items()))
        advice = "To delete the Source and leave its markers behind, set deletionPolicy: Orphan, and leave out --orphan"
        raise TemporaryError(Reason.PRUNE_INCOMPLETE, f"cannot list {kind}: {why}. {advice}")
    objects = [ref for ref in survey.owned if not job.is_child(ref)]
    for ref in objects:
        job.report(Change(ref, Action.SKIPPED, "it stays, without the agent's markers"))
    if not job.run.preview:
        heir = next_manager(job)
        job.each(lambda ref: unmark(job, ref, heir), {*objects, *hook_objects(job)})
        _finalize(job, list(survey.owned), must_succeed=False)
        job.check()
        _remove(job.run, job.source.obj)


def _tear_down(job: Job, status: Status, purge: bool, with_hooks: bool, confirmed: Collection[Ref] | None) -> None:
    survey = take_survey(job, ())
    if survey.unlisted and job.spec.deletion_policy == "Delete":
        kind, why = next(iter(survey.unlisted.items()))
        advice = "To delete the Source and leave its objects, set deletionPolicy: Orphan"
        raise TemporaryError(Reason.PRUNE_INCOMPLETE, f"cannot list {kind}: {why}. {advice}")
    spare_contested(job, survey, ())
    at = replace(situation(job, survey), teardown=True, purge=purge)
    verdicts = plan_prune(job, (), survey, at, tear_down_child)
    going = {verdict.leftover.ref for verdict in verdicts if verdict.action is Action.DELETED}
    if confirmed is not None and (news := going.difference(confirmed)):
        raise TemporaryError(Reason.INTERRUPTED, f"{min(news)} would go too, which was not shown; run this again")
    if dig(job.source.obj, "status", "state") != "Deleting":
        status.deleting(job, "Deleting the objects")
    held = any(verdict.action is Action.HELD for verdict in verdicts)
    # A running agent tries until its patience ends. A command cannot, so it gives way the second time.
    insist = with_hooks and _DELETE_AGAIN not in str(dig(job.source.obj, "status", "conditions"))
    with_hooks &= job.spec.deletion_policy == "Delete" and not held
    snapshot = job.ledger.trusted_snapshot() if with_hooks else None
    hooks = Hooks(job, snapshot, survey.owned.keys() - going) if snapshot else None
    if hooks:
        hooks.at_deletion(Event.PRE_DELETE)
    carry_out_verdicts(job, verdicts, survey, at, tear_down_child)
    if hooks:
        hooks.at_deletion(Event.POST_DELETE)
    if job.run.preview or held:
        return
    remaining = [ref for ref in survey.owned if ref not in going]
    _finalize(job, remaining, must_succeed=insist)
    job.each(lambda ref: release(job, ref), remaining)
    job.check()
    _remove(job.run, job.source.obj)


def _finalize(job: Job, remaining: Collection[Ref], *, must_succeed: bool) -> None:
    try:
        job.plugins.finalize(remaining)
    except PluginError as error:
        if must_succeed:
            advice = "`agent delete --no-hooks` goes ahead without it" if job.run.finalized else _DELETE_AGAIN
            raise TemporaryError(error.reason, f"{error.message}. {advice}") from None
        job.notices.append(notice := f"The Source is deleted, although {error.message}")
        if job.run.finalized:
            _log.warning("%s", notice, extra={"source": job.source.id})
        emit(job.run.cluster, job.source.obj, error.reason, notice, warning=True)


def _remove(run: Run, obj: Obj) -> None:
    """The finalizer goes before the delete, so that no agent takes this for a teardown still to be done."""
    source, cluster, uid = SourceId.of(obj), run.cluster, obj["metadata"]["uid"]

    def delete(seen: Obj | None) -> None:
        if seen and seen["metadata"]["uid"] == uid:
            cluster.delete(ref, uid=uid, version=seen["metadata"]["resourceVersion"])

    Vault(cluster, source).keep_only(())
    if (live := cluster.get(ref := source_ref(source))) and live["metadata"]["uid"] == uid:
        cluster.overrule(ref, set_finalizer(cluster, live, present=False), delete)
    run.sources.pop(source, None)
