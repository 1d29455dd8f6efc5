import re

import pytest

from gitops_agent.model.errors import Reason
from tests.support.corpus import corpus

BUILTIN = "apiVersion: builtin, metadata: {name: p}"
REFERENCES = [
    "resources: [PATH]",
    "Resources: [PATH]",
    "bases: [PATH]",
    "components: [PATH]",
    "crds: [PATH]",
    "configurations: [PATH]",
    "openapi: {path: PATH}",
    "patches: [{path: PATH}]",
    "patchesJson6902: [{path: PATH}]",
    "patchesStrategicMerge: [PATH]",
    "replacements: [{path: PATH}]",
    "configMapGenerator: [{name: a, files: [key=PATH]}]",
    "secretGenerator: [{name: a, envs: [PATH]}]",
    "secretGenerator: [{name: a, env: PATH}]",
    "generators: [PATH]",
    "validators: [PATH]",
    f"generators: ['{{{BUILTIN}, kind: SecretGenerator, files: [PATH]}}']",
    f"transformers: ['{{{BUILTIN}, kind: PatchTransformer, path: PATH}}']",
    f"transformers: ['{{{BUILTIN}, kind: ValueAddTransformer, targetFilePath: PATH}}']",
    f"transformers: ['{{kind: List, items: [{{{BUILTIN}, kind: PatchStrategicMergeTransformer, paths: [PATH]}}]}}']",
]


def test_an_overlay_uses_bases_and_files_from_parent_folders(repo):
    repo.write(
        {
            "base/kustomization.yaml": "resources: [a.yaml]",
            "base/a.yaml": "\n" + repo.object("a"),
            "hook.yaml": repo.object("h", "Pod", "  annotations: {helm.sh/hook: test}"),
            "app.env": "MODE=08\n",
            "patch.yaml": repo.object("a", rest="data: {from: patch}"),
            "plugins/deep/kustomization.yaml": "resources: [p.yaml]",
            "plugins/deep/p.yaml": f"{{{BUILTIN}, kind: PatchTransformer, path: ../patch.yaml}}",
            "prod/kustomization.yaml": """
                resources: [../base, ../hook.yaml]
                transformers: [../plugins/deep]
                configMapGenerator: [{name: env, envs: [../app.env], options: {disableNameSuffixHash: true}}]
                patchesStrategicMerge: ["{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {in: line}}"]
            """,
        }
    )
    before = sorted(repo.root.rglob("*"))
    result = repo.render("prod")
    assert [(manifest.obj["data"], manifest.origin) for manifest in result.manifests] == [
        ({"from": "patch", "in": "line"}, "base/a.yaml:2"),
        ({"MODE": "08"}, "prod/kustomization.yaml"),
    ]
    assert [manifest.origin for manifest in result.hooks] == ["hook.yaml:1"]
    assert sorted(repo.root.rglob("*")) == before


@pytest.mark.parametrize("reference", REFERENCES)
def test_no_reference_leaves_the_artifact(repo, reference):
    repo.link("app/link", "../../outside.yaml")
    for path in ("../../outside.yaml", "link", repo.root.parent / "outside.yaml"):
        repo.write({"app/kustomization.yaml": reference.replace("PATH", str(path))})
        error = repo.error("app")
        assert error.reason == Reason.UNSAFE_CONTENT and "app/kustomization.yaml" in error.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("resources: [gone.yaml]", "kustomization.yaml: 'gone.yaml' does not exist"),
        ("resources: [.]", "includes itself"),
        ("resources: [empty]", "empty must hold exactly one of"),
        ("resources: [sub/base]", "sub is a Git submodule"),
        ("helmCharts: [{name: a}]", "the chart a has no repo, and is not in charts/a"),
        ("generators: ['{apiVersion: a/v1, kind: Exec, metadata: {name: a}}']", "plugins are never run"),
        (f"transformers: ['{{{BUILTIN}, path: /x, <<: {{path: s.yaml}}}}']", "without merge keys"),
        (f"transformers: ['{{{BUILTIN}, path: 2024-01-01}}']", "for a date"),
        ("transformers: [rewriting]", "cannot use patches"),
        ("resources: [syntax.yaml]", "syntax.yaml:6: invalid YAML"),
        ("resources: [nameless.yaml]", "nameless.yaml:1: the Secret has no metadata.name"),
        ("resourcez: [s.yaml]", 'unknown field "resourcez"'),
        ("resources: [nested]", 'nested: .*unknown field "resourcez"'),
        ("resources: [s.yaml, ./s.yaml]", r"already registered id: Secret\.v1"),
        ("resources: [twice.yaml]", 'mapping key "data" already defined'),
        ("resources: []", "renders no objects"),
        ("secretGenerator: [{name: a, literals: [hunter2]}]", "invalid literal source"),
        ("secretGenerator: [{name: a, envs: [bad.env]}]", "bad.env"),
        ("secretGenerator: [{name: a, envs: [sops.env]}]", "still encrypted with SOPS"),
        ("resources: [s.yaml]\npatches: [{patch: 'stringData: {p: hunter3}'}]", "unable to parse"),
        ("resources: [s.yaml]\npatches: [{path: other.yaml}]", r"no resource matches .*Secret\.v1\.\[noGrp\]/other"),
        ("resources: [s.yaml]\npatches: [{path: shape.yaml}]", "kustomize cannot build"),
        ("patchesStrategicMerge: ['p: hunter2: x']", "an inline entry is not valid YAML"),
    ],
)
def test_an_error_names_the_cause_and_no_secret(repo, text, words):
    secret = repo.object("s", "Secret", "stringData: {p: hunter2}\n")
    repo.write(
        {
            "kustomization.yaml": text,
            "s.yaml": secret,
            "other.yaml": secret.replace("name: s", "name: other"),
            "shape.yaml": repo.object("s", "Secret", "stringData: [hunter4]\n"),
            "syntax.yaml": secret + "q: hunter2: x",
            "twice.yaml": secret + "data: {}\ndata: {}",
            "nameless.yaml": "apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}",
            "bad.env": b"P=hunter2\xff",
            "sops.env": "P=ENC[AES256_GCM,data:eA==,type:str]",
            "2024-01-01": "",
            "empty/README.md": "",
            "nested/kustomization.yaml": "resourcez: []",
            "rewriting/kustomization.yaml": "patches: []",
            "sub/.gitops-agent-unfetched": "",
        }
    )
    error = repo.error()
    assert re.search(words, error.message)
    assert "hunter" not in error.message and "104 117" not in error.message


def test_podinfo_builds(repo):
    repo.root = corpus("podinfo")
    assert repo.names("kustomize") == ["podinfo"] * 3


@pytest.mark.parametrize(
    ("fields", "rest", "words"),
    [
        ("secretGenerator: [{name: db, behavior: merge, literals: [p=hunter2]}]", "", "Secret db does not exist"),
        ("configMapGenerator: [{name: a, literals: [p=hunter2]}]", "", "ConfigMap a exists in the resources"),
        ("replacements: [{source: {name: a, fieldPath: data.x}, targets: [{select: {name: a}}]}]", "", "data.x is"),
        ("", "  annotations: [a]", "a.yaml:1: ConfigMap a: metadata.annotations must be a map"),
    ],
)
def test_masking_leaves_the_cause_of_a_common_mistake(repo, fields, rest, words):
    repo.write({"kustomization.yaml": f"resources: [a.yaml]\n{fields}", "a.yaml": repo.object("a", rest=rest)})
    message = repo.error().message
    assert words in message
    assert "hunter" not in message


def test_an_empty_field_of_a_chart_entry_is_no_setting(repo):
    repo.write({"kustomization.yaml": "helmCharts:\n- name: c\n  valuesInline:\n  namespace:\n"})
    repo.write({"charts/c/Chart.yaml": "name: c\nversion: 1.0.0", "charts/c/templates/a.yaml": repo.object("a")})
    assert repo.names() == ["a"]
