"""Waits for CRDs to be served and for objects to be healthy, and finds out why when they are not."""

import contextlib
import time
from collections.abc import Collection, Sequence

from gitops_agent.model.api_error import ApiError
from gitops_agent.model.changes import count
from gitops_agent.model.errors import OutageError, PermanentError, Reason, TemporaryError, listing
from gitops_agent.model.objects import POD, GroupKind, Obj, Ref, annotations, dig
from gitops_agent.model.record import Entry
from gitops_agent.plan import causes
from gitops_agent.plan.desired import Desired, desired_objects
from gitops_agent.plan.health import HEALTHY, PVC, Health, has_health, is_down, judge
from gitops_agent.plan.health_checks import Rules, compile_checks
from gitops_agent.plan.intent import Intent, expires, has_run
from gitops_agent.plan.scopes import defined_kind
from gitops_agent.reconcile.children import child_health
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.repair import repair
from gitops_agent.reconcile.survey import list_labelled, namespaces_by_kind

_EXPLAINED = 10
# For a moment after a change, a Deployment's conditions can still be those of the rollout before.
_SETTLING = 3
_EVENT = GroupKind("", "Event")
_JOB_FAILURES = (
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
)
_STORAGE_CLASS = GroupKind("storage.k8s.io", "StorageClass")


def wait_served(job: Job, crds: Sequence[Desired]) -> None:
    def unserved(crd: Desired) -> bool:
        kind, versions = defined_kind(crd.obj), dig(crd.obj, "spec", "versions", default=[])
        names = (f"{kind.group}/{version['name']}" for version in versions if version.get("served"))
        return not all(job.cluster.catalog.find(kind, name) for name in names)

    for attempt, _ in enumerate(job.polls(job.source.timeout)):
        if attempt:
            job.cluster.rediscover()
        if not (crds := [crd for crd in crds if unserved(crd)]):
            return
        job.progress(0, f"waiting for {crds[0].ref} to be served")
        live = job.cluster.get(crds[0].ref) if attempt >= 5 else None
        if live and (health := judge(live)).state == "failed":
            raise PermanentError(Reason.INVALID_OBJECTS, f"{crds[0]}: {health.message}")
    raise TemporaryError(Reason.APPLY_FAILED, f"{crds[0]} is not served after {job.spec.timeout}")


def wait_healthy(job: Job, applied: Sequence[Intent]) -> None:
    """Returns when all are healthy at once. Raises as soon as one has failed, or when the time is up."""
    rules = compile_checks(job.spec.health_checks)
    ours = {each.item.ref: each for each in applied if each.entry and each.item.digest}
    pending = {
        each.item.ref: each
        for each in ours.values()
        if has_health(kind := each.item.ref.group_kind) or kind in rules or each.terminating
    }
    if not pending:
        return
    job.ledger.save()
    job.stage("health", len(pending))
    started = time.monotonic()
    for _ in job.polls(job.source.timeout, yielding=True):
        repair(job, [ours[ref].item for ref in job.control.drifted(ours)])
        live = _read(job, pending)
        healths = {ref: _applied_health(job, each, live.get(ref), rules) for ref, each in pending.items()}
        ill = {ref: health for ref, health in healths.items() if health != HEALTHY}
        job.progress(len(pending) - len(ill), next((f"{ref}: {health.message}" for ref, health in ill.items()), ""))
        pending = {ref: pending[ref] for ref in ill}
        if not ill:
            return
        settled = time.monotonic() - started > _SETTLING
        failed = {
            ref: health
            for ref, health in ill.items()
            if health.state == "failed" and (settled or ref.kind != "Deployment" or not pending[ref].writes)
        }
        for ref in failed:
            if expires(pending[ref].item):
                job.ledger.record.entries[ref] = Entry()  # So that it does not pass for done once it has gone.
        if failed:
            raise _unhealthy(job, failed, live, "failed")
    raise _unhealthy(job, ill, live, f"is not healthy after {job.spec.timeout}")


def current_health(job: Job) -> dict[Ref, Health]:
    """Of all that the Source has applied, as it is this moment."""
    rules, catalog, snapshot = (
        compile_checks(job.spec.health_checks),
        job.cluster.catalog,
        job.ledger.trusted_snapshot(),
    )
    refs = [
        ref for ref in job.ledger.record.entries if catalog.find(ref.group_kind) or ref.group in catalog.unavailable
    ]
    desired = desired_objects(snapshot.render.manifests, job.source, catalog) if snapshot else []
    have_run = {item.ref for item in desired if has_run(item, job.ledger.record.entries.get(item.ref))}
    live = _read(job, refs)
    healths = {}
    for ref in refs:
        obj = live.get(ref)
        health = _health(job, obj, rules) if obj else HEALTHY if ref in have_run else Health("missing")
        cause = root_cause(job, obj) if health != HEALTHY and isinstance(obj, dict) else ""
        healths[ref] = Health(health.state, f"{health.message}; {cause}") if cause else health
    return healths


def expired_job(job: Job, ref: Ref, uid: str) -> Health:
    """A Job can finish and vanish between two looks. Its Events, which come a moment later, say how it ended."""
    for _ in job.polls(_SETTLING):
        try:
            events = list(job.cluster.list(_EVENT, ref.namespace, fields=f"involvedObject.uid={uid}"))
        except ApiError:
            break
        if any(event.get("reason") == "Completed" for event in events):
            break
        if failures := [event for event in events if event.get("reason") in _JOB_FAILURES]:
            return Health("failed", causes.event_cause(failures))
    return HEALTHY


def _applied_health(job: Job, applied: Intent, live: Obj | ApiError | None, rules: Rules) -> Health:
    if not expires(applied.item):
        return _health(job, live, rules) if live else Health("failed", "it was deleted, or lost its owner labels")
    if live is None:
        return expired_job(job, applied.item.ref, applied.uid) if applied.uid else HEALTHY
    if isinstance(live, dict):
        live = live | {"metadata": live["metadata"] | {"deletionTimestamp": None}}
    return _health(job, live, rules)


def _read(job: Job, refs: Collection[Ref]) -> dict[Ref, Obj | ApiError]:
    places = namespaces_by_kind(refs)

    def read(kind: GroupKind) -> dict[Ref, Obj | ApiError]:
        mine = [ref for ref in refs if ref.group_kind == kind]
        try:
            if len(mine) > 1:
                with contextlib.suppress(ApiError):
                    return {Ref.of(obj): obj for obj in list_labelled(job, kind, places[kind], metadata_only=False)}
            return {ref: obj for ref in mine if (obj := job.cluster.get(ref))}
        except ApiError as error:
            return dict.fromkeys(mine, error)

    return {ref: obj for found in job.each(read, places) for ref, obj in found.items()}


def _health(job: Job, live: Obj | ApiError, rules: Rules) -> Health:
    if isinstance(live, ApiError):
        return Health("failed" if live.status == 403 else "waiting", f"it cannot be read: {live.message}")
    kind = Ref.of(live).group_kind
    if job.is_child(Ref.of(live)) and kind not in rules:
        return child_health(job, live)
    health = judge(live, rules.get(kind))
    if health.state == "waiting" and kind == PVC and _awaits_consumer(job, live):
        return HEALTHY
    return health


def _awaits_consumer(job: Job, claim: Obj) -> bool:
    """Such a claim stays unbound until a pod uses it, which may be never."""
    name = dig(claim, "spec", "storageClassName")
    if (
        not name
        or claim["metadata"].get("deletionTimestamp")
        or "volume.kubernetes.io/selected-node" in annotations(claim)
    ):
        return False
    try:
        return bool(dig(job.cluster.get(Ref(*_STORAGE_CLASS, "", name)), "volumeBindingMode") == "WaitForFirstConsumer")
    except ApiError:
        return False


def _unhealthy(job: Job, ill: dict[Ref, Health], live: dict[Ref, Obj | ApiError], verb: str) -> TemporaryError:
    lines = []
    for number, (ref, health) in enumerate(ill.items()):
        obj = live.get(ref)
        cause = root_cause(job, obj) if number < _EXPLAINED and isinstance(obj, dict) else ""
        lines.append(f"{ref} {verb}: {health.message}" + (f"; {cause}" if cause else ""))
    history = dig(job.source.obj, "status", "history", default=[])
    served_at = next((attempt["time"] for attempt in history if attempt["outcome"] == "Succeeded"), "")
    down = any(isinstance(obj := live.get(ref), dict) and is_down(obj, served_at) for ref in ill)
    return (OutageError if down else TemporaryError)(
        Reason.UNHEALTHY, listing(f"{count(len(lines), 'object')} are unhealthy", lines)
    )


def root_cause(job: Job, obj: Obj) -> str:
    ref = Ref.of(obj)
    try:
        if ref.group_kind == POD:
            cause = causes.pod_cause([obj])
        else:
            selector = causes.pod_selector(obj)
            cause = causes.pod_cause(job.cluster.list(POD, ref.namespace, labels=selector)) if selector else ""
        about = f"involvedObject.uid={obj['metadata']['uid']},type=Warning"
        return cause or causes.event_cause(job.cluster.list(_EVENT, ref.namespace, fields=about))
    except ApiError:
        return ""
