"""The Source resources in a cluster, and their CRD."""

import re
import time

from gitops_agent import __version__
from gitops_agent.cluster.client import Cluster
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.crd import CRD_NAME, CRD_RELEASE, source_crd
from gitops_agent.model.errors import Reason, TemporaryError, UsageError
from gitops_agent.model.markers import CLI_MANAGER
from gitops_agent.model.objects import CRD, Obj, Ref, annotations, dig, labels
from gitops_agent.model.source import SOURCE, SourceId
from gitops_agent.plan.rejections import explain, is_invalid

_SERVED_WITHIN = 60
_ATTEMPTS = 5


def source_ref(source: SourceId) -> Ref:
    return Ref(*SOURCE, *source)


def crd_installed(cluster: Cluster) -> bool:
    return cluster.catalog.find(SOURCE) is not None


def list_sources(cluster: Cluster, namespace: str = "") -> list[Obj]:
    return list(cluster.list(SOURCE, namespace)) if crd_installed(cluster) else []


def install_crd(cluster: Cluster) -> bool:
    """Install or upgrade the CRD, if it differs and is not from a newer agent. Says whether it was written."""
    wanted = source_crd()
    try:
        live = cluster.get(Ref(*CRD, "", CRD_NAME))
        if live and (_release(annotations(live).get(CRD_RELEASE, "")) > _release(__version__) or _same(live, wanted)):
            written = False
        else:
            cluster.apply(wanted)
            written = True
    except ApiError as error:
        if error.status == 403 and crd_installed(cluster):
            return False  # Someone with more rights looks after it.
        raise TemporaryError(Reason.CLUSTER_ERROR, f"cannot install the Source CRD: {error.message}") from None
    deadline = time.monotonic() + _SERVED_WITHIN
    while not crd_installed(cluster):
        if time.monotonic() > deadline:
            raise TemporaryError(Reason.CLUSTER_ERROR, f"the cluster does not serve {CRD_NAME}, though it is installed")
        time.sleep(0.02)
        cluster.rediscover()
    return written


def save_source(cluster: Cluster, wanted: Obj) -> Obj:
    """The file's spec replaces the stored one whole, whoever wrote that. Labels and annotations are added."""
    source = SourceId.of(wanted)
    attempts = iter(range(_ATTEMPTS - 1))
    while True:
        try:
            return _save(cluster, source, wanted)
        except ApiError as error:
            # Just after an upgrade of the CRD, the server may still refuse the new fields.
            if error.status in (400, 409) and next(attempts, None) is not None:
                time.sleep(0.2)
            elif error.status in (400, 404, 422):
                raise UsageError(f"cannot save Source {source}: {error.message}") from None
            else:
                raise


def save_data(cluster: Cluster, obj: Obj) -> None:
    """A Secret or ConfigMap that came with the Sources. Applied under another name, so it is never taken for theirs."""
    try:
        cluster.apply(obj, manager=CLI_MANAGER)
    except ApiError as error:
        if error.status != 404 and not is_invalid(error):
            raise
        raise UsageError(f"cannot save {Ref.of(obj)}: {explain(error, Ref.of(obj))}") from None


def annotate(cluster: Cluster, obj: Obj, values: dict[str, str]) -> None:
    patch = {"metadata": {"uid": obj["metadata"]["uid"], "annotations": values}}
    cluster.patch(Ref.of(obj), patch, manager=CLI_MANAGER)


def write_status(cluster: Cluster, obj: Obj, status: Obj) -> None:
    """The UID keeps this from landing on a newer Source of the same name."""
    cleared = dict.fromkeys(obj.get("status") or {})
    patch = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": cleared | status}
    cluster.patch(source_ref(SourceId.of(obj)), patch, subresource="status")


def _save(cluster: Cluster, source: SourceId, wanted: Obj) -> Obj:
    live = cluster.get(source_ref(source))
    base = live or {"apiVersion": wanted["apiVersion"], "kind": wanted["kind"], "metadata": source._asdict()}
    added = {"labels": labels(base) | labels(wanted), "annotations": annotations(base) | annotations(wanted)}
    meta = base["metadata"] | {key: value for key, value in added.items() if value}
    updated = base | {"metadata": meta, "spec": wanted["spec"]}
    if live is None:
        return cluster.create(updated, manager=CLI_MANAGER)
    return live if updated == live else cluster.replace(updated, manager=CLI_MANAGER)


def _same(live: Obj, wanted: Obj) -> bool:
    return bool(dig(live, "spec", "versions") == wanted["spec"]["versions"])


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", version)[:3]]
