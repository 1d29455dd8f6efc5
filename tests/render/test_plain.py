import os

import pytest

from gitops_agent.model.errors import Reason
from gitops_agent.model.limits import Limits
from tests.support.corpus import corpus

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def test_files_are_read_recursively_with_their_origins(repo):
    repo.write(
        {
            "app/a.yaml": f"# two\n{repo.object('a')}---\n{repo.object('b')}",
            "app/deep/c.json": '{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "c"}}',
            "app/k/kustomization.yml": "namePrefix: k-\nresources: [d.yaml]",
            "app/k/d.yaml": repo.object("d"),
            "app/k/unused.yaml": "{",
            "app/.github/ci.yaml": "on: push",
            "app/.sops.yaml": "creation_rules: []",
            "app/._a.yaml": b"\x00\x05",
            "app/README.md": "hello",
        }
    )
    found = repo.render("./app/", capabilities=pytest.fail).manifests
    assert [(manifest.obj["metadata"], manifest.origin) for manifest in found] == [
        ({"name": "a"}, "app/a.yaml:2"),
        ({"name": "b"}, "app/a.yaml:7"),
        ({"name": "c"}, "app/deep/c.json:1"),
        ({"name": "k-d"}, "app/k/kustomization.yml"),
    ]
    assert repo.names("app/a.yaml") == ["a", "b"]
    assert repo.names("app/k/kustomization.yml") == ["k-d"]


def test_sourceignore_files_work_like_gitignore_files(repo):
    repo.write(dict.fromkeys(("app/a.bad.yaml", "app/docs/x.yaml", "app/sub/local.yaml", "other/x.yaml"), "{"))
    repo.write({".sourceignore": "/*\n!/app\n*.bad.yaml\r\n/app/docs/\n", "app/local.yaml": repo.object("local")})
    repo.write({"app/sub/.sourceignore": "/local.yaml\n!ok.bad.yaml", "app/sub/ok.bad.yaml": repo.object("ok")})
    repo.link("app/link.bad.yaml", "/nowhere")
    assert repo.names("app") == repo.names() == ["local", "ok"]


def test_lists_are_flattened(repo):
    text = """
        {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}]}
    ---
        {apiVersion: v1, kind: RoleList, items: null}
    ---
        {apiVersion: example.com/v1, kind: AllowList, metadata: {name: b}, items: [{host: x}]}
    """
    repo.write({"a.yaml": text.replace("    ", "")})
    assert [manifest.obj["kind"] for manifest in repo.render().manifests] == ["Secret", "AllowList"]


def test_hooks_are_kept_apart(repo):
    hook = (
        "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: m-, annotations: {argocd.argoproj.io/hook: PreSync}}"
    )
    repo.write({"hook.yaml": hook})
    assert repo.error().reason == Reason.EMPTY_RENDER
    repo.write({"a.yaml": repo.object("a", rest="  labels: {empty: }")})
    result = repo.render()
    assert [manifest.obj["metadata"] for manifest in result.manifests] == [{"name": "a", "labels": {"empty": ""}}]
    assert [manifest.origin for manifest in result.hooks] == ["hook.yaml:1"]


def test_every_broken_file_is_reported_at_once_and_no_value_is_quoted(repo):
    broken = {
        "syntax.yaml": ("a: 1\npassword: hunter2: x", "syntax.yaml:2: invalid YAML"),
        "values.yaml": ("\nreplicas: 1", "values.yaml:2: this is not a Kubernetes manifest"),
        "list.yaml": ("- hunter2", "list it in .sourceignore"),
        "nameless.yaml": ("apiVersion: v1\nkind: Pod", "nameless.yaml:1: the Pod has no metadata.name"),
        "generated.yaml": ("apiVersion: v1\nkind: Pod\nmetadata: {generateName: a}", "only hooks may use generateName"),
        "number.yaml": (repo.object("123"), "metadata.name is not a string"),
        "slash.yaml": (repo.object("a/b"), "metadata.name may not"),
        "version.yaml": ("apiVersion: a/b/c\nkind: Pod", "apiVersion is not valid"),
        "label.yaml": (repo.object("a", rest="  labels: {v: 1}"), "in metadata.labels, the value of v is not a string"),
        "pin.yaml": (repo.object("a", "Secret", "stringData: {pin: 987654}"), "the value of pin is not a string"),
        "sops.yaml": (repo.object("a", "Secret", "sops: {mac: x}"), "sops.yaml:1: this is still encrypted with SOPS"),
        "lfs.yaml": (LFS, "lfs.yaml is a Git LFS pointer"),
        "vendor/.gitops-agent-unfetched": ("", "vendor is a Git submodule that was not fetched"),
        "chart/Chart.yaml": ("name: a", "chart is a Helm chart"),
    }
    repo.write({name: text for name, (text, _) in broken.items()} | {"good.yaml": repo.object("good")})
    os.mkfifo(repo.root / "pipe.yaml")
    message = repo.error().message
    assert [words for _, words in broken.values() if words not in message] == []
    assert "pipe.yaml is not a regular file" in message
    assert "hunter2" not in message and "987654" not in message


def test_a_missing_or_empty_path_is_an_error(repo):
    repo.write({"apps/shop/README.md": "", "apps/blog/a.yaml": "# nothing", "sub/.gitops-agent-unfetched": ""})
    missing = repo.error("apps/shpo/prod")
    assert missing.reason == Reason.PATH_NOT_FOUND and "apps holds blog, shop" in missing.message
    assert repo.error("apps/shop").reason == repo.error("apps/blog").reason == Reason.EMPTY_RENDER
    assert "submodule" in repo.error("sub/deploy").message


def test_helm_settings_without_a_chart_are_an_error(repo):
    repo.write({"a.yaml": repo.object("a")})
    assert "spec.helm is set" in repo.error(helm={"values": {"a": 1}}).message


@pytest.mark.parametrize("path", ["..", "../outside.yaml", "/", "a/../../repo", ".git/config", "../repo"])
def test_a_path_cannot_leave_the_artifact(repo, path):
    assert repo.error(path).reason == Reason.UNSAFE_CONTENT


@pytest.mark.parametrize("target", ["../../outside.yaml", "../..", "ABSOLUTE", "x.yaml", "..", "../.git/config"])
def test_a_symlink_cannot_leave_the_artifact_or_loop(repo, target):
    repo.link("app/x.yaml", target.replace("ABSOLUTE", str(repo.root.parent / "outside.yaml")))
    error = repo.error("app")
    assert error.reason == Reason.UNSAFE_CONTENT and "app/x.yaml" in error.message


def test_symlinks_inside_the_artifact_are_followed(repo):
    repo.write({"shared/a.yaml": repo.object("a"), "b.txt": repo.object("b")})
    repo.link("app/shared", "../shared")
    repo.link("app/b.yaml", "shared/../b.txt")
    assert repo.names("app") == ["b", "a"]


@pytest.mark.parametrize(("field", "limit"), [("max_objects", 2), ("max_render_size", 150), ("max_files", 2)])
def test_a_limit_names_its_flag(repo, field, limit):
    repo.write({f"{name}.yaml": repo.object(name) for name in "abc"})
    error = repo.error(limits=Limits(**{field: limit}))
    assert error.reason == Reason.LIMIT_EXCEEDED and field.replace("_", "-") in error.message


def test_kube_prometheus_renders_whole(repo):
    repo.root = corpus("kube-prometheus")
    assert len(repo.names("manifests")) == 131


def test_a_suffix_counts_in_any_letter_case(repo):
    repo.write({"a.YAML": repo.object("a"), "b.Yml": repo.object("b")})
    assert repo.names() == ["a", "b"]
