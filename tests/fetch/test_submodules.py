import pytest


def link(repo, path, url, commit, extra=""):
    with (repo.work / ".gitmodules").open("a") as file:
        file.write(f'[submodule "a.{path}"]\npath = {path}\nurl = {url}\n{extra}')
    repo.git("add", ".gitmodules")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    repo.git("commit", "-m", "Add a submodule")
    return repo.git("rev-parse", "HEAD")


def test_nested_submodules_are_fetched_at_their_pinned_commits(repo, other_repo, fetch, tree):
    base, inner = other_repo("base"), other_repo("inner")
    base.commit("base")
    pinned = link(base, "inner", inner.url, inner.commit("pinned"))
    inner.commit("later")
    first = repo.commit("top")
    link(repo, "vendor/base", "../base.git", pinned)
    link(repo, "earlier", "./", first)
    link(repo, "optional", "../gone.git", pinned, "update = none\n")
    files = tree(fetch(git={"url": repo.url, "submodules": True}, allow_local=False).root)
    assert {name: text for name, text in files.items() if ".gitmodules" not in name} == {
        "app.yaml": "top",
        "earlier/app.yaml": "top",
        "vendor/base/app.yaml": "base",
        "vendor/base/inner/app.yaml": "pinned",
        "optional/.gitops-agent-unfetched": "",
    }
    assert "vendor/base/.gitops-agent-unfetched" in tree(fetch(git={"url": repo.url}, allow_local=False).root)


def test_credentials_go_only_to_submodules_on_their_own_origin(repo, other_repo, front, fetch, failure):
    def guard(request):
        return None if request.headers["Authorization"] else (401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")

    own, foreign, commit = front(repo.url, guard), front(repo.url, guard), other_repo("base").commit("base")
    spec = {"git": {"url": f"{own.url}/config.git", "submodules": True}, "secret": {"username": "a", "password": "b"}}
    link(repo, "near", f"{own.url}/base.git", commit)
    assert (fetch(**spec).root / "near/app.yaml").read_text() == "base"
    link(repo, "far", f"{foreign.url}/base.git", commit)
    message = failure(**spec)
    assert message.startswith("AuthenticationFailed: the submodule far")
    assert f"Credentials go only to {own.url}" in message
    assert {request.headers["Authorization"] for request in foreign.seen} == {None}


@pytest.mark.parametrize("url", ["{bare}", "file://{bare}", "ext::true", "--upload-pack=true", ""])
def test_a_submodule_cannot_name_a_local_path_or_a_command(repo, other_repo, failure, url):
    base = other_repo("base")
    link(repo, "base", url.format(bare=base.bare), base.commit("local"))
    assert failure(git={"url": repo.url, "submodules": True}).startswith("UnsafeContent: the submodule base")
