"""The other tool's objects, from files or from the cluster, for a translation to start from and to search."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gitops_agent.cli.importing.files import Found
from gitops_agent.cluster.client import Cluster
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.objects import GroupKind, Obj, Ref, dig


class Stock:
    def __init__(self, cluster: Cluster | None = None) -> None:
        self._cluster = cluster
        self._listed: set[tuple[GroupKind, str]] = set()
        self.versions: dict[Ref, list[Found]] = {}
        """More than one where files define an object in different ways."""
        self.denied: list[tuple[GroupKind, str]] = []
        """The kinds that this account may not list, each with the namespace."""

    def add(self, found: Iterable[Found], namespace: str) -> None:
        for each in found:
            meta = each.obj["metadata"]
            obj = each.obj | {"metadata": meta | {"namespace": meta.get("namespace") or namespace}}
            known = self.versions.setdefault(Ref.of(obj), [])
            if all(other.obj != obj for other in known):
                known.append(replace(each, obj=obj))

    def fetch(self, tool: str, kinds: Sequence[GroupKind], namespace: str) -> None:
        """Raises if the tool is not installed, or if nothing of it may be read."""
        assert self._cluster
        served = [kind for kind in kinds if self._cluster.catalog.find(kind)]
        if not served:
            message = f"the cluster has none of {tool}'s CRDs; check --context, or read files with -f"
            raise TemporaryError(Reason.CLUSTER_ERROR, message)
        for kind in served:
            self._list(kind, namespace)
        if len(self.denied) == len(served):
            where = f"in {namespace}" if namespace else "in all namespaces; name one with -n"
            raise TemporaryError(Reason.CLUSTER_ERROR, f"this account may not list {tool}'s objects {where}")

    def search(self, kind: GroupKind, namespace: str) -> list[Ref]:
        if self._cluster and self._cluster.catalog.find(kind) and (kind, "") not in self._listed:
            self._list(kind, namespace)
        return [ref for ref in self.versions if ref.group_kind == kind and namespace in ("", ref.namespace)]

    def get(self, ref: Ref) -> Obj | None:
        return self.versions[ref][0].obj if ref in self.search(ref.group_kind, ref.namespace) else None

    def _list(self, kind: GroupKind, namespace: str) -> None:
        if self._cluster is None or (kind, namespace) in self._listed or (kind, namespace) in self.denied:
            return
        try:
            found = [obj for obj in self._cluster.list(kind, namespace) if Ref.of(obj) not in self.versions]
        except ApiError as error:
            if error.status != 403:
                raise
            self.denied.append((kind, namespace))
        else:
            self._listed.add((kind, namespace))
            self.add(map(Found, found), namespace)


def is_named(obj: Obj) -> bool:
    name, namespace = dig(obj, "metadata", "name"), dig(obj, "metadata", "namespace", default="")
    return bool(name) and isinstance(name, str) and isinstance(namespace, str)
