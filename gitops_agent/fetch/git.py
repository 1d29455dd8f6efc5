"""From a Git spec to a commit, and from the commit to an artifact."""

import re

from gitops_agent.fetch.address import Address, invalid
from gitops_agent.fetch.git_command import GitCommand
from gitops_agent.fetch.git_mirror import Mirror, Refs
from gitops_agent.fetch.job import Job
from gitops_agent.fetch.missing import not_found
from gitops_agent.model.content import Artifact
from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.fetch_spec import GitSpec

_BAD_REF = re.compile(r"^[-/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$")
_BRANCHES, _TAGS = "refs/heads/", "refs/tags/"


def fetch_git(job: Job, spec: GitSpec, remote: Address, *, allow_local: bool) -> Artifact:
    _check(spec, remote, allow_local)
    scope = (remote.repository, remote.identity)
    mirror = Mirror(job, GitCommand(remote, job.place("git", *scope), job.deadline, allow_local))
    if not spec.commit:
        name, commit = _resolve(spec, remote, mirror.refs())
        revision = f"{name}@sha1:{commit}"
    else:
        commit = prefix = spec.commit.lower()
        if len(prefix) < 40:
            commit = job.once(("commit", remote, prefix), lambda: mirror.expand(prefix))
        revision = f"sha1:{commit}"
    root = job.artifact(
        ("git", *scope, commit), f"{remote} at {commit[:7]}", lambda start: mirror.export(commit, start)
    )
    return Artifact(root, revision)


def _check(spec: GitSpec, remote: Address, allow_local: bool) -> None:
    if remote.scheme == "file" and not allow_local:
        raise invalid("git.url", "is a local path, which only the command line may use; give an https:// or ssh:// URL")
    if remote.scheme not in ("https", "http", "ssh", "git", "file"):
        raise invalid("git.url", f"cannot use {remote.scheme}://; give an https:// or ssh:// URL")
    for field, name in (("branch", spec.branch), ("tag", spec.tag)):
        if name and _BAD_REF.search(name):
            raise invalid(f"git.{field}", f"{name!r} is not a valid {field} name")
    if spec.commit and not re.fullmatch(r"[0-9a-fA-F]{7,40}", spec.commit):
        raise invalid("git.commit", f"{spec.commit!r} is not a commit hash of 7 to 40 hexadecimal digits")


def _resolve(spec: GitSpec, remote: Address, refs: Refs) -> tuple[str, str]:
    """The name to show, and its commit."""
    if not refs.commits:
        raise TemporaryError(Reason.REVISION_NOT_FOUND, f"{remote} is empty; push a commit to it")
    if not (name := spec.branch or spec.tag):
        if "HEAD" not in refs.commits:
            raise not_found(
                f"{remote} has no default branch, so set spec.git.branch", "branches", refs.names(_BRANCHES)
            )
        return refs.head, refs.commits["HEAD"]
    kind, plural, prefix, other, other_prefix = (
        ("branch", "branches", _BRANCHES, "tag", _TAGS) if spec.branch else ("tag", "tags", _TAGS, "branch", _BRANCHES)
    )
    if commit := refs.commits.get(prefix + name):
        return name, commit
    hint = f" (for the {other} of that name, set spec.git.{other})" if other_prefix + name in refs.commits else ""
    raise not_found(f"{remote} has no {kind} {name!r}{hint}", plural, refs.names(prefix), name)
