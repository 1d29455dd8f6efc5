import pytest


@pytest.mark.parametrize("version", [0, 2])
def test_an_unborn_or_detached_head_and_a_tag_of_a_tag_are_understood(repo, fetch, failure, git_config, version):
    git_config.write_text(f"{git_config.read_text()}[protocol]\nversion = {version}\n")
    commit = repo.commit("a")
    repo.git("tag", "-am", "Inner", "inner")
    repo.git("tag", "-am", "Outer", "outer", "inner")
    assert fetch(git={"url": repo.url, "tag": "outer"}).revision == f"outer@sha1:{commit}"
    repo.git("checkout", "--detach")
    detached = repo.commit("b")
    assert fetch(git={"url": repo.url}).revision == f"HEAD@sha1:{detached}"
    repo.git("symbolic-ref", "HEAD", "refs/heads/unborn")
    assert "no default branch" in failure(git={"url": repo.url})


def test_a_sha256_repository_is_called_that(repo, www, served, failure):
    repo.git("init", "--object-format=sha256", www / "new.git")
    repo.git("-C", www / "new.git", "commit", "--allow-empty", "-m", "Change")
    assert "uses SHA-256" in failure(git={"url": str(www / "new.git")})


def test_a_moved_repository_is_followed(repo, served, front, fetch):
    commit = repo.commit("a")
    old = front(served, lambda request: (301, {"Location": served + request.path.replace("old", "config")}, b""))
    assert fetch(git={"url": f"{old.url}/old.git"}).revision == f"main@sha1:{commit}"


@pytest.mark.parametrize(("status", "expected"), [(403, "AuthenticationFailed"), (401, "Auth"), (503, "again later")])
def test_failures_are_told_apart_in_any_language(served, front, failure, monkeypatch, status, expected):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "de")
    proxy = front(served, lambda request: (status, {}, b""))
    assert expected in failure(git={"url": f"{proxy.url.replace('//', '//me:hunter22@')}/config.git"})
