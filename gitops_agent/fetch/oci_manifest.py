"""An OCI manifest, and which of its layers are content."""

import re
from typing import Any

from pydantic import BaseModel, Field

from gitops_agent.model.objects import dig

DIGEST = r"sha256:[0-9a-f]{64}"
MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_FLUX = "application/vnd.cncf.flux.content.v1.tar+gzip"
_LONGEST_ANNOTATION = 4096
_NOT_CONTENT = re.compile(r"signature|simplesigning|sigstore|provenance|in-toto|dsse|spdx|cyclonedx|\.oci\.empty\.")


class Descriptor(BaseModel):
    media_type: str = Field("", alias="mediaType")
    digest: str = Field(pattern=f"^{DIGEST}$")
    size: int = Field(0, ge=0)
    annotations: dict[str, str] | None = None

    def annotation(self, name: str) -> str:
        return (self.annotations or {}).get(name, "")

    @property
    def title(self) -> str:
        """The file name that `oras push` records."""
        return self.annotation("org.opencontainers.image.title")


class Manifest(BaseModel):
    """An image manifest has `layers`. An index has `manifests`."""

    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None
    annotations: Any = None
    """Only ever shown, so a malformed one is no reason to refuse the manifest."""

    def about(self, name: str) -> str:
        """One of the standard annotations."""
        value = dig(self.annotations, f"org.opencontainers.image.{name}")
        return value[:_LONGEST_ANNOTATION].strip().partition("\n")[0] if isinstance(value, str) else ""

    def is_chart(self, layer: Descriptor) -> bool:
        """Helm before 3.7 gave the layer a general media type."""
        helms = self.config is not None and self.config.media_type == _CHART_CONFIG
        return layer.media_type == _CHART or (helms and layer.media_type == "application/tar+gzip")

    def content(self, media_type: str | None) -> list[Descriptor]:
        layers = self.layers or []
        if media_type:
            return [layer for layer in layers if layer.media_type == media_type]
        known = [layer for layer in layers if self.is_chart(layer) or layer.media_type == _FLUX]
        return known or [layer for layer in layers if not _NOT_CONTENT.search(layer.media_type)]

    def variants(self) -> list[Descriptor]:
        """An index's manifests, without attestations."""
        return [entry for entry in self.manifests or [] if not entry.annotation("vnd.docker.reference.type")]
