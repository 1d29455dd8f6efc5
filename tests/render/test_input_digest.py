import shutil

import pytest

FILES = {
    "plain/a.yaml": "a: 1",
    "plain/README.md": "",
    "plain/.sourceignore": "skipped.yaml",
    "plain/skipped.yaml": "",
    "overlay/kustomization.yaml": "resources: [../base]\nconfigMapGenerator: [{name: a, files: [k=../app.conf]}]",
    "overlay/unused.yaml": "",
    "base/kustomization.yaml": "resources: [a.yaml]",
    "base/a.yaml": "",
    "app.conf": "",
    "chart/Chart.yaml": "",
    "chart/files/a.txt": "",
    "linked.yaml": "",
}
INPUTS = {
    "plain": {"plain/a.yaml", "linked.yaml"},
    "overlay": {"overlay/kustomization.yaml", "base/kustomization.yaml", "base/a.yaml", "app.conf"},
    "chart": {"chart/Chart.yaml", "chart/files/a.txt", "linked.yaml"},
}


@pytest.fixture(autouse=True)
def files(repo):
    repo.write(FILES)
    repo.link("plain/link.yaml", "../linked.yaml")
    repo.link("chart/link.yaml", "../linked.yaml")


@pytest.mark.parametrize("path", INPUTS)
def test_exactly_the_inputs_change_the_digest(repo, path):
    changing = set()
    for name, text in FILES.items():
        before = repo.digest(path)
        repo.write({name: text + "\n# changed"})
        if repo.digest(path) != before:
            changing.add(name)
    assert changing == INPUTS[path]


@pytest.mark.parametrize("path", INPUTS)
def test_the_digest_is_the_same_in_another_folder(repo, path):
    before = repo.digest(path)
    repo.root = shutil.copytree(repo.root, repo.root.parent / "copy", symlinks=True)
    assert repo.digest(path) == before


def test_only_the_render_part_of_the_spec_counts(repo):
    specs = [
        {},
        {"name": "b"},
        {"targetNamespace": "b"},
        {"helm": {"values": {"a": 1}}},
        {"helm": {"values": {"a": "1"}}},
    ]
    assert len({repo.digest("chart", **spec) for spec in specs}) == len(specs)
    assert repo.digest("chart", prune=False, targetNamespace="team") == repo.digest("chart")


def test_a_rename_or_a_new_problem_changes_the_digest(repo):
    first = repo.digest("plain")
    (repo.root / "plain/a.yaml").rename(repo.root / "plain/b.yaml")
    second = repo.digest("plain")
    repo.write({"plain/sub/.gitops-agent-unfetched": ""})
    assert len({first, second, repo.digest("plain")}) == 3


def test_broken_content_has_a_digest_that_follows_its_repair(repo):
    missing = repo.digest("new")
    repo.write({"unrelated.yaml": ""})
    assert repo.digest("new") == missing
    seen = {missing, repo.digest("../outside.yaml")}
    for change in ({"new/kustomization.yaml": "{"}, {"new/kustomization.yaml": "resources: [a]"}, {"new/a": ""}):
        repo.write(change)
        seen.add(repo.digest("new"))
    assert len(seen) == 5
