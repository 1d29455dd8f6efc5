"""The Source resource: where to fetch, how to render and how to apply."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gitops_agent.model.apply_spec import ApplySpec
from gitops_agent.model.durations import parse_duration
from gitops_agent.model.fetch_spec import FetchSpec
from gitops_agent.model.objects import GroupKind, Obj, Ref
from gitops_agent.model.references import referenced
from gitops_agent.model.render_spec import RenderSpec

GROUP = "gitops-agent.dev"
API_VERSION = f"{GROUP}/v1"
SOURCE = GroupKind(GROUP, "Source")


class SourceSpec(ApplySpec, RenderSpec, FetchSpec):
    """Where to fetch, how to render and how to apply."""


class SourceId(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> "SourceId":
        return cls(obj["metadata"]["namespace"], obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Source:
    """A Source with a valid spec. `obj` is the resource that it was read from."""

    id: SourceId
    spec: SourceSpec
    obj: Obj = field(default_factory=dict)

    @property
    def target_namespace(self) -> str:
        return self.spec.target_namespace or self.id.namespace

    @property
    def references(self) -> set[Ref]:
        return {Ref("", kind, self.id.namespace, name) for kind, name in referenced(self.spec)}

    @property
    def timeout(self) -> float:
        return parse_duration(self.spec.timeout)
