"""The part of a Source that says where to fetch."""

from typing import Self

from pydantic import ConfigDict, model_validator

from gitops_agent.model.fields import Part, Text, check_choice, choice_rule

_GIT_REFS = ("branch", "tag", "commit")
_OCI_REFS = ("tag", "semver", "digest")
_ORIGINS = ("git", "helmRepo", "oci")


class GitSpec(Part):
    """A Git repository. Without a branch, tag or commit, the remote's HEAD is followed."""

    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": [choice_rule(*_GIT_REFS)]})

    url: Text
    """The repository's address."""
    branch: Text | None = None
    """Follow this branch."""
    tag: Text | None = None
    """Follow this tag."""
    commit: Text | None = None
    """Stay on this commit."""

    @model_validator(mode="after")
    def _one_ref(self) -> Self:
        check_choice(self, *_GIT_REFS)
        return self


class HelmRepoSpec(Part):
    """A chart in a Helm repository."""

    url: Text
    """An index over HTTP(S), or an oci:// address."""
    chart: Text
    """The chart's name."""
    version: Text | None = None
    """An exact version or a range. Default: the newest stable version."""


class OciSpec(Part):
    """An artifact in an OCI registry. Without a tag, range or digest, the tag `latest` is followed."""

    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": [choice_rule(*_OCI_REFS)]})

    url: Text
    """The repository, as oci://host/repo."""
    tag: Text | None = None
    """Follow this tag."""
    semver: Text | None = None
    """Follow the highest tag in this range."""
    digest: Text | None = None
    """Stay on this manifest digest."""
    media_type: Text | None = None
    """Take the layer of this media type."""

    @model_validator(mode="after")
    def _one_ref(self) -> Self:
        check_choice(self, *_OCI_REFS)
        return self


class FetchSpec(Part):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": [choice_rule(*_ORIGINS, required=True)]})

    git: GitSpec | None = None
    helm_repo: HelmRepoSpec | None = None
    oci: OciSpec | None = None
    insecure: bool = False
    """Speak plain HTTP to an oci:// registry."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        check_choice(self, *_ORIGINS, required=True)
        return self
