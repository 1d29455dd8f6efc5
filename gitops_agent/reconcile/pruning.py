"""Gathers the evidence about what has left a render, and deletes what the rules allow."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gitops_agent.cluster.sources import source_ref
from gitops_agent.model.changes import Action, Change
from gitops_agent.model.markers import read_markers
from gitops_agent.model.objects import NAMESPACE, Obj, Ref
from gitops_agent.plan.intent import Intent
from gitops_agent.plan.prune import (
    Leftover,
    Situation,
    Verdict,
    judge_leftovers,
    marker_to_remember,
    reason_to_stay,
    with_protection,
)
from gitops_agent.reconcile.children import objects_below
from gitops_agent.reconcile.claims import find_heirs
from gitops_agent.reconcile.deleting import TearDown, delete_all
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.occupants import occupant_finder
from gitops_agent.reconcile.rollback import is_going_back
from gitops_agent.reconcile.survey import Survey


def note_rendered(job: Job, intents: Sequence[Intent]) -> None:
    """An object that is rendered again is no longer waiting to go."""
    record = job.ledger.record
    for intent in intents:
        ref = intent.item.ref
        if intent.live and intent.writes and ref not in record.entries:
            record.adopted.add(ref)
        record.holds.pop(ref, None)
        record.heirs.pop(ref, None)
        record.kept.pop(ref, None)
        marker = marker_to_remember(intent.item.markers)
        if marker and ref in record.entries and intent.action is Action.SKIPPED:
            record.kept[ref] = marker


def prune(job: Job, rendered: Collection[Ref], survey: Survey, tear_down: TearDown) -> None:
    at = situation(job, survey)
    carry_out_verdicts(job, plan_prune(job, rendered, survey, at, tear_down), survey, at, tear_down)
    if job.spec.prune:
        job.warnings += [f"pruning is incomplete: cannot list {kind}: {why}" for kind, why in survey.unlisted.items()]


def situation(job: Job, survey: Survey) -> Situation:
    record, approved = job.ledger.record, job.ledger.approved
    # New holds are numbered above any approval, so none can be approved in advance.
    next_serial = max(record.hold_serial, approved) + 1
    return Situation(job.spec, job.now, record.size or len(survey.owned), dict(record.holds), approved, next_serial)


def plan_prune(
    job: Job, rendered: Collection[Ref], survey: Survey, at: Situation, tear_down: TearDown
) -> list[Verdict]:
    unrendered = job.ledger.record.entries.keys() - rendered
    gone = [ref for ref in unrendered if ref not in survey.owned and ref.group_kind in survey.listed]
    job.ledger.note_absent(gone, job.now)
    for ref in gone:
        job.ledger.forget(ref)
    # One object can be served under two groups.
    in_use = {live["metadata"]["uid"] for ref in rendered if (live := survey.seen.get(ref))}
    left = [live for ref, live in survey.owned.items() if ref not in rendered and live["metadata"]["uid"] not in in_use]
    leftovers = [as_leftover(job, live) for live in left]
    heirs = find_heirs(job, [item.ref for item in leftovers if not item.terminating and not reason_to_stay(item, at)])
    for index, item in enumerate(leftovers):
        if item.ref in heirs:
            leftovers[index] = replace(item, heirs=heirs[item.ref][0], possible_heirs=heirs[item.ref][1])
        if item.ref in heirs and job.is_child(item.ref) and not at.teardown:
            below = tear_down(job, item.ref, True).changes
            weight = 1 + sum(change.action is Action.DELETED for change in below)
            leftovers[index] = replace(leftovers[index], weight=weight)
    if heirs and not at.teardown:
        at = replace(at, size=at.size + objects_below(job, survey.owned))
    return judge_leftovers(leftovers, at, occupant_finder(job, rendered, at))


def as_leftover(job: Job, live: Obj) -> Leftover:
    ref, meta, record = Ref.of(live), live["metadata"], job.ledger.record
    if job.rollback and job.ledger.lost:
        record.adopted.add(ref)  # Nothing says any more that it was not.
    markers = with_protection(
        read_markers(live, job.spec.selectors),
        record.kept.get(ref, ""),
        target=job.spec.create_namespace and ref == Ref(*NAMESPACE, "", job.source.target_namespace),
        itself=ref == source_ref(job.source.id) and job.is_child(ref),
        predates=ref in record.adopted and is_going_back(job),
    )
    return Leftover(ref, meta["uid"], markers, terminating=bool(meta.get("deletionTimestamp")))


def carry_out_verdicts(
    job: Job, verdicts: Sequence[Verdict], survey: Survey, at: Situation, tear_down: TearDown
) -> None:
    record = job.ledger.record
    for verdict in verdicts:
        item = verdict.leftover
        record.holds.pop(item.ref, None)
        record.heirs.pop(item.ref, None)
        if verdict.hold:
            record.holds[item.ref] = verdict.hold
            record.hold_serial = max(record.hold_serial, verdict.hold.serial)
        if item.heirs or item.possible_heirs:
            record.heirs[item.ref] = item.heirs + item.possible_heirs
        job.unsettled |= bool(item.heirs or item.terminating or item.markers.paused(job.now) or verdict.hold)
        if item.markers.paused_until and item.markers.paused(job.now):
            job.sync_again_at(item.markers.paused_until)
        if job.run.preview and job.is_child(item.ref) and verdict.action is Action.DELETED:
            for change in tear_down(job, item.ref, True).changes:
                job.report(change)
        if job.run.preview and verdict.action is not Action.SKIPPED:
            job.report(Change(item.ref, verdict.action, verdict.reason, before=job.cluster.get(item.ref)))
        elif verdict.action is not Action.DELETED:
            job.report(Change(item.ref, verdict.action, verdict.reason))
    if not job.run.preview and (going := [v.leftover for v in verdicts if v.action is Action.DELETED]):
        delete_all(job, going, survey.owned, lambda live: reason_to_stay(as_leftover(job, live), at), tear_down)
