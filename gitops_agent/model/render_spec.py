"""The part of a Source that says how to render."""

from typing import Annotated

from pydantic import Field

from gitops_agent.model.fields import FreeForm, NamespaceName, Part

LONGEST_RELEASE_NAME = 53
_RELEASE_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"


class HelmSpec(Part):
    """Settings for a chart."""

    release_name: Annotated[str, Field(pattern=_RELEASE_NAME, max_length=LONGEST_RELEASE_NAME)] | None = None
    """The release's name. Default: the Source's name."""
    values: FreeForm | None = None
    """Values, on top of the chart's own."""


class RenderSpec(Part):
    path: str = "."
    """The folder or file inside the artifact."""
    helm: HelmSpec | None = None
    target_namespace: NamespaceName | None = None
    """The namespace of objects that name none, and of the Helm release. Default: the Source's namespace."""
