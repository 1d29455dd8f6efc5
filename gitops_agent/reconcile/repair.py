"""Puts drifted objects back as they were last applied, without fetching or rendering."""

from collections.abc import Collection, Iterable

from gitops_agent.model.changes import Change
from gitops_agent.model.objects import Ref
from gitops_agent.model.record import Entry
from gitops_agent.plan import drift
from gitops_agent.plan.desired import Desired, desired_objects, manifests_of
from gitops_agent.plan.evidence import applied_for
from gitops_agent.plan.intent import Intent, position
from gitops_agent.plan.order import waves
from gitops_agent.reconcile.examine import examine
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.rendering import conceal_secrets
from gitops_agent.reconcile.writing import carry_out


def repair_from_snapshot(job: Job, refs: Collection[Ref]) -> bool:
    """False if some of it takes a whole sync."""
    snapshot, entries, catalog = job.ledger.trusted_snapshot(), job.ledger.record.entries, job.cluster.catalog
    manifests = manifests_of(refs, snapshot.render.manifests, job.source, catalog) if snapshot else []
    conceal_secrets([manifest.obj for manifest in manifests])
    # An object that the snapshot has not reached yet may be waiting for a hook or a wave.
    items = [
        each
        for each in desired_objects(manifests, job.source, catalog)
        if each.digest == entries.get(each.ref, Entry()).digest
    ]
    return repair(job, items) and len(items) == len(refs)


def repair(job: Job, items: Iterable[Desired]) -> bool:
    def restore(intent: Intent) -> bool:
        ref = intent.item.ref
        result = carry_out(job, intent) if intent.writes else intent
        if result.entry:
            job.ledger.record.entries[ref] = result.entry
        if result.writes:
            job.control.repaired(Change(ref, result.action, drift.explain(intent)))
        return not result.failed

    def is_ours(intent: Intent) -> bool:
        """Whether an object has moved to another Source shows only in the newest revision."""
        return intent.live is None or applied_for(intent.live) is None or job.owns(intent.live)

    intents = job.each(lambda item: examine(job, item), items)
    whole = all(map(is_ours, intents))
    for group in (group for wave in waves(filter(is_ours, intents), position) for group in wave):
        whole &= all(job.each(restore, group))
    return whole
