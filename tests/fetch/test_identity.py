import pytest

from gitops_agent.fetch.fetcher import pinned, repository_key
from gitops_agent.model.fetch_spec import FetchSpec

COMMIT, DIGEST = "ab" * 20, "sha256:" + "cd" * 32


def spec(kind, url="https://example.com/team/config", **fields):
    return FetchSpec.model_validate({kind: {"url": url, **fields}})


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/team/config.git/",
        "https://me:pw@EXAMPLE.com:443/team/config",
        "ssh://git@example.com:22/team/config.git",
        "git@example.com:team/config.git",
    ],
)
def test_spellings_of_a_repository_share_a_key(url):
    assert repository_key(spec("git", url, branch="other")) == repository_key(spec("git"))


def test_different_repositories_have_different_keys():
    specs = [spec("git"), spec("git", "https://example.com:8443/team/config"), spec("git", "/team/config")]
    specs += [spec("git", "ext::x"), spec("helmRepo", chart="a"), spec("helmRepo", chart="b"), spec("oci")]
    assert len(set(map(repository_key, specs))) == len(specs)


@pytest.mark.parametrize(
    ("given", "revision", "expected"),
    [
        (spec("git"), f"a@b@sha1:{COMMIT}", spec("git", commit=COMMIT)),
        (spec("git", branch="main"), f"main@sha1:{COMMIT}", spec("git", commit=COMMIT)),
        (spec("git", commit=COMMIT[:7]), f"sha1:{COMMIT}", spec("git", commit=COMMIT)),
        (spec("git", commit="1234567"), f"sha1:{COMMIT}", None),
        (spec("git", tag="v2"), f"v1@sha1:{COMMIT}", None),
        (spec("git"), f"v1@{DIGEST}", None),
        (spec("git"), "", None),
        (spec("oci", semver="1.x", mediaType="a/b"), f"1.0.0@{DIGEST}", spec("oci", digest=DIGEST, mediaType="a/b")),
        (spec("helmRepo", chart="a"), f"1.0.0@{DIGEST}", spec("helmRepo", chart="a", version="1.0.0")),
        (spec("helmRepo", chart="a"), f"main@sha1:{COMMIT}", None),
    ],
)
def test_a_spec_is_pinned_only_to_a_revision_that_it_could_have_given(given, revision, expected):
    assert pinned(given, revision) == expected
