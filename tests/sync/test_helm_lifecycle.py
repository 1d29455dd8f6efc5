"""Generated values, and the same objects as real `helm install` and `helm upgrade` leave."""

import json
import re
import shutil

from tests.support import objects as o
from tests.support.corpus import corpus
from tests.support.processes import eventually
from tests.support.world import write_files

RANDOM = """
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: "{{ randAlphaNum 20 }}", note: "{{ .Values.note }}"}
"""
LOOKED_UP = """
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
  note: {{ .Values.note | b64enc }}
"""
KINDS = (
    "ConfigMap",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Job",
    "Pod",
    "Secret",
    "Service",
    "ServiceAccount",
    "Widget",
)


def chart(name, templates, folder=None, **meta):
    folder = folder or name
    files = {f"{folder}/templates/{file}.yaml": text for file, text in templates.items()}
    return {f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0", **meta}, **files}


def password(world):
    return world.get("Secret/login")["data"]["password"]


def install(world, template):
    world.commit(chart("app", {"login": template}))
    world.source(helm={"values": {"note": "one"}})
    world.sync()
    return password(world)


def test_a_generated_password_survives_polls_new_crds_a_lost_cache_and_lost_state(world):
    first = install(world, RANDOM)
    shutil.rmtree(world.folder / "cache")
    world.sync()
    world.create(o.crd(world.group))
    eventually(lambda: world.ref("Widget/w"))
    world.sync()
    world.kubectl("delete", "source", "app")  # As a restore from backup does, it comes back without its status.
    world.sync()
    world.kubectl("delete", "secret", "-l", "gitops-agent.dev/state-of=app")
    world.sync()
    assert password(world) == first
    world.kubectl("delete", "secret", "login")
    world.sync()
    assert password(world) == first
    assert world.sync("--refresh").actions == {"Secret/login": "configured"}
    assert password(world) != first


def test_without_lookup_diff_and_an_event_warn_that_an_upgrade_replaces_it(world):
    first = install(world, RANDOM)
    world.source(helm={"values": {"note": "two"}})
    warning = "this upgrade replaces password in Secret/login"
    assert warning in world.diff().out
    assert warning in world.sync().err
    assert password(world) != first
    assert any(warning in event["message"] for event in world.list("Event"))


def test_with_lookup_it_survives_upgrades_too(world):
    first = install(world, LOOKED_UP)
    world.source(helm={"values": {"note": "two"}})
    result = world.sync()
    assert result.actions == {"Secret/login": "configured"} and "replaces" not in result.err
    assert world.sync("--refresh").news == {}
    assert password(world) == first


def left_in(world, namespace):
    """The objects in a namespace, without ownership metadata and what differs between any two installs."""
    found = {}
    for kind in KINDS:
        ref = world.ref(f"{kind}/")
        for live in world.cluster.list(ref.group_kind, namespace) if ref else ():
            meta = live["metadata"]
            if "ownerReferences" in meta or meta["name"].startswith(("sh.helm.release", "gitops-agent.")):
                continue
            ownership = (
                "gitops-agent.dev/",
                "meta.helm.sh/",
                "app.kubernetes.io/managed-by",
                "deployment.kubernetes.io/",
            )
            marks = {
                k: v
                for part in ("labels", "annotations")
                for k, v in meta.get(part, {}).items()
                if not k.startswith(ownership)
            }
            text = (
                json.dumps(live | {"metadata": marks, "status": None})
                .replace(namespace, "NAMESPACE")
                .replace(meta["uid"], "UID")
            )
            found[f"{kind}/{meta['name']}"] = json.loads(re.sub(r"127\.96\.\d+\.\d+", "IP", text))
    return found


def compare_with_helm(world, path, *upgrades):
    ours, helms = f"{world.ns}-ours", f"{world.ns}-helm"
    for namespace in (ours, helms):
        world.cluster.ensure_namespace(namespace)
        world.create(o.config_map("site", "found", namespace=namespace))
    seen = []
    for number, values in enumerate(upgrades):
        world.source("shop", path=path, targetNamespace=ours, helm={"values": values}, wait=True, timeout="1m")
        world.sync()
        write_files(world.folder, {"values.json": json.dumps(values)})
        flags = ("-n", helms, "-f", world.folder / "values.json", "--wait")
        world.tool("helm", "upgrade" if number else "install", "shop", world.repo.folder / path, *flags)
        seen.append(left_in(world, ours))
        assert seen[-1] == left_in(world, helms)
    return seen


def test_podinfo_with_its_hooks_on_ends_as_it_does_with_helm(world):
    shutil.copytree(corpus("podinfo") / "charts/podinfo", world.repo.folder / "chart", copy_function=shutil.copyfile)
    world.commit({})
    stays, goes = (
        {"job": {"enabled": True, "hookDeletePolicy": policy}} for policy in ("before-hook-creation", "hook-succeeded")
    )
    hooks = {"preInstall": stays, "postInstall": goes, "preUpgrade": goes, "postUpgrade": stays, "preDelete": stays}
    installed, upgraded = compare_with_helm(
        world,
        "chart",
        {"hooks": hooks, "redis": {"enabled": True}},
        {"hooks": hooks, "replicaCount": 2, "ui": {"message": "new"}, "resources": {"requests": None}},
    )
    assert {"Job/shop-podinfo-pre-install", "Deployment/shop-podinfo-redis"} <= installed.keys()
    assert "Job/shop-podinfo-post-upgrade" in upgraded and "Deployment/shop-podinfo-redis" not in upgraded


def test_a_chart_with_subcharts_crds_and_lookup_ends_as_it_does_with_helm(world):
    facts = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data:
  upgrade: "{{ .Release.IsUpgrade }}"
  site: {{ (lookup "v1" "ConfigMap" .Release.Namespace "site").data.value }}
  values: {{ toJson .Values | quote }}
  oldPolicy: "{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}"
  version: {{ .Capabilities.KubeVersion.Version }}
"""
    dependencies = [
        {"name": "db", "version": "1.0.0"},
        {"name": "cache", "version": "1.0.0", "condition": "cache.enabled"},
    ]
    world.commit(
        {
            **chart("shop", {"facts": facts, "widget": o.widget(world.group, "w")}, dependencies=dependencies),
            **chart("db", {"facts": facts}, "shop/charts/db"),
            **chart("cache", {"facts": facts}, "shop/charts/cache"),
            "shop/values.yaml": "global: {tier: gold}\ncache: {enabled: true}\nsize: {min: 1, max: 2}\n",
            "shop/charts/db/values.yaml": "disk: 1Gi\nbackup: daily\n",
            "shop/crds/widget.yaml": o.crd(world.group),
        }
    )
    upgrade = {"cache": {"enabled": False}, "size": {"max": None}, "db": {"backup": None}}
    installed, upgraded = compare_with_helm(world, "shop", {"db": {"disk": "08"}}, upgrade)
    assert {"Widget/w", "ConfigMap/cache"} <= installed.keys() and "ConfigMap/cache" not in upgraded
    assert [each["ConfigMap/db"]["data"]["upgrade"] for each in (installed, upgraded)] == ["false", "true"]
