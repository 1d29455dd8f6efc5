import base64
import json
from itertools import groupby

from tests.support import objects as o
from tests.support.processes import eventually

CERTIFICATE = base64.b64encode(b"-----BEGIN CERTIFICATE-----\n" + b"A" * 400).decode()


def webhook_configuration(world, policy="Fail", **client):
    hook = {
        "name": f"widgets.{world.group}",
        "clientConfig": {"service": {"name": "operator", "namespace": world.ns}, **client},
        "rules": [
            {"apiGroups": [world.group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]}
        ],
        "failurePolicy": policy,
        "sideEffects": "None",
        "timeoutSeconds": 1,
        "admissionReviewVersions": ["v1"],
    }
    return o.obj("ValidatingWebhookConfiguration", world.ns, "admissionregistration.k8s.io/v1", webhooks=[hook])


def test_each_object_gets_one_action_and_only_changed_ones_are_written(world):
    world.deploy(o.config_map("same"), o.config_map("edited"), o.config_map("removed"))
    with world.writes() as written:
        result = world.deploy(o.config_map("same"), o.config_map("edited", "2"), o.config_map("added"))
    assert result.actions == {
        "ConfigMap/same": "unchanged",
        "ConfigMap/edited": "configured",
        "ConfigMap/added": "created",
        "ConfigMap/removed": "deleted",
    }
    assert sorted(w for w in written if "configmaps" in w) == [
        "delete configmaps/removed",
        "patch configmaps/added",
        "patch configmaps/edited",
    ]
    meta = world.get("ConfigMap/added")["metadata"]
    assert meta["labels"] == {"gitops-agent.dev/name": "app", "gitops-agent.dev/namespace": world.ns}
    assert "annotations" not in meta
    assert [(entry["manager"], entry["operation"]) for entry in meta["managedFields"]] == [("gitops-agent", "Apply")]


def test_stages_run_in_order_and_pruning_runs_backwards(world):
    manifests = [
        webhook_configuration(world, "Ignore"),
        o.widget(world.group, "w"),
        o.deployment("web"),
        o.service("web"),
        o.config_map("settings"),
        o.binding("reader", "reader", "default", world.ns),
        o.rbac("Role", "reader", rules=[]),
        o.crd(world.group),
    ]
    order = "customresourcedefinitions roles rolebindings configmaps services deployments widgets"
    order += " validatingwebhookconfigurations"
    world.deploy(o.obj("Secret", "stays"), pruneGuard=False)

    def resources(written, verb):
        found = [w.split()[1].split("/")[0] for w in written if w.startswith(verb)]
        # A write is made again if a controller has changed the object meanwhile.
        return [name for name, _ in groupby(name for name in found if name not in ("secrets", "sources"))]

    with world.writes() as written:
        world.deploy(o.obj("Secret", "stays"), *manifests)
    assert resources(written, "patch") == order.split()
    with world.writes() as written:
        world.deploy(o.obj("Secret", "stays"))
    assert resources(written, "delete") == order.split()[::-1]


def test_values_that_the_server_normalises_are_not_drift(world):
    exported = o.deployment("web", container={"resources": {"requests": {"cpu": "1000m", "memory": "1024Mi"}}})
    exported["metadata"] |= {"creationTimestamp": None, "uid": "3c1e", "resourceVersion": "99", "generation": 7}
    exported["spec"]["template"]["metadata"]["creationTimestamp"] = None
    exported["status"] = {"replicas": 5}
    world.deploy(exported, o.service("web"))
    world.kubectl("delete", "secret", "gitops-agent.app.record")  # So that the server is asked.
    with world.writes() as written:
        assert world.sync().news == {}
    assert not [w for w in written if "web" in w]


def test_an_edit_a_removed_field_and_a_deleted_object_are_repaired(world):
    world.deploy(*(o.config_map(name) for name in ("edited", "emptied", "deleted", "unlabelled", "same")))
    world.patch("ConfigMap/edited", {"data": {"value": "drift"}})
    world.patch("ConfigMap/emptied", {"data": {"value": None}})
    world.patch("ConfigMap/unlabelled", {"metadata": {"labels": None}})
    world.kubectl("delete", "configmap", "deleted")
    assert world.sync().news == {
        "ConfigMap/edited": "configured",
        "ConfigMap/emptied": "configured",
        "ConfigMap/unlabelled": "configured",
        "ConfigMap/deleted": "created",
    }
    assert [each["data"] for each in world.list("ConfigMap", "gitops-agent.dev/name=app")] == [{"value": "1"}] * 5


def test_drift_is_found_in_a_field_that_was_already_right_when_it_entered_the_render(world):
    world.deploy(o.config_map("a"))
    world.patch("ConfigMap/a", {"data": {"extra": "x"}})
    assert world.deploy(o.config_map("a", data={"value": "1", "extra": "x"})).news == {}
    world.patch("ConfigMap/a", {"data": {"extra": "drift"}})
    assert world.sync().news == {"ConfigMap/a": "configured"}


def test_a_sync_without_news_asks_about_no_single_object(world):
    world.deploy(*(o.config_map(f"c{n}") for n in range(30)), o.deployment("web"), wait=True)
    with world.requests() as seen, world.writes() as written:
        world.sync()
    assert written == []
    assert [r.verb for r in seen if r.resource == "configmaps"] == ["list"]
    assert len(seen) < 20


def test_a_key_that_leaves_string_data_leaves_the_secret(world):
    world.deploy(o.secret("login", user="someone", old="forgotten"))
    world.deploy(o.secret("login", user="someone"))
    assert list(world.get("Secret/login")["data"]) == ["user"]


def test_an_ignored_field_is_set_on_creation_and_then_neither_reverted_nor_reset(world):
    ignore = [{"target": {"kind": "Deployment"}, "paths": ["/spec/replicas"]}]
    world.deploy(o.deployment("web", spec={"replicas": 2}), o.deployment("idle", spec={"replicas": 3}), ignore=ignore)
    assert world.get("Deployment/web")["spec"]["replicas"] == 2
    world.patch("Deployment/web", {"spec": {"replicas": 5}}, "autoscaler", "scale")
    assert world.sync().news == {}
    world.deploy(
        o.deployment("web", "example.com/app:2", spec={"replicas": 2}), o.deployment("idle", "example.com/app:2")
    )
    assert [world.get(f"Deployment/{name}")["spec"]["replicas"] for name in ("web", "idle")] == [5, 3]


def test_ignored_fields_inside_lists_and_maps_survive_kubectl(world):
    paths = [
        "/spec/template/spec/containers/0/image",
        "/spec/template/spec/containers/0/args/1",
        "/metadata/annotations/a~1b",
    ]
    world.deploy(o.deployment("web", container={"args": ["x", "y"]}), ignore=[{"paths": paths}])
    container = {"name": "app", "image": "example.com/app:hotfix", "args": ["x", "z"]}
    patch = {
        "metadata": {"annotations": {"a/b": "c", "d": "e"}},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    world.kubectl("patch", "deployment", "web", "-p", json.dumps(patch))
    world.deploy(o.deployment("web", container={"args": ["new", "y"]}))
    live = world.get("Deployment/web")
    assert live["spec"]["template"]["spec"]["containers"][0].items() >= (container | {"args": ["new", "z"]}).items()
    assert "a/b" in live["metadata"]["annotations"] and "d" not in live["metadata"]["annotations"]
    assert world.sync().news == {}


def test_what_controllers_fill_in_stays(world):
    aggregate = {"clusterRoleSelectors": [{"matchLabels": {"part-of": world.ns}}]}
    part = o.rbac(
        "ClusterRole", f"{world.ns}-part", labels={"part-of": world.ns}, rules=[o.rule(["pods"], ["get"], [""])]
    )

    def manifests(version):
        whole = o.rbac("ClusterRole", world.ns, labels={"version": version}, aggregationRule=aggregate, rules=[])
        hooks = webhook_configuration(world, "Ignore", caBundle="Cg==")
        hooks["metadata"]["labels"] = {"version": version}
        return whole, part, hooks

    world.deploy(*manifests("1"))
    eventually(lambda: world.get(f"ClusterRole/{world.ns}").get("rules"))
    injection = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": CERTIFICATE}]
    world.kubectl("patch", "validatingwebhookconfiguration", world.ns, "--type=json", "-p", json.dumps(injection))
    assert world.sync().news == {}
    world.deploy(*manifests("2"))
    assert world.get(f"ClusterRole/{world.ns}")["rules"] == part["rules"]
    assert (
        world.get(f"ValidatingWebhookConfiguration/{world.ns}")["webhooks"][0]["clientConfig"]["caBundle"]
        == CERTIFICATE
    )


def test_a_job_that_expired_does_not_run_again_until_it_changes(world):
    ttl = {"ttlSecondsAfterFinished": 0}
    world.deploy(o.job("migrate", spec=ttl), wait=True)
    eventually(lambda: not world.get("Job/migrate"))
    assert world.sync().actions == {"Job/migrate": "unchanged"}
    assert not world.get("Job/migrate")
    assert "missing" not in world.agent("status", f"{world.ns}/app").out
    assert world.deploy(o.job("migrate", "example.com/job:2", spec=ttl)).actions == {"Job/migrate": "created"}


def test_definitions_and_what_needs_them_apply_in_one_sync_and_a_preview_says_what_it_could_not_check(world):
    other = f"{world.ns}-new"
    world.deploy(o.config_map("live"))
    world.commit(
        {
            "app/new.yaml": [
                o.crd(world.group),
                o.widget(world.group, "w"),
                o.namespace(other),
                o.config_map("c", namespace=other),
            ]
        }
    )
    preview = world.diff().out
    assert f"Widget/{world.ns}/w would be created: not validated yet: it needs CustomResourceDefinition/" in preview
    assert f"ConfigMap/{other}/c would be created: not validated yet: it needs Namespace/{other}" in preview
    assert set(world.sync().news.values()) == {"created"}
    assert world.exists("Widget/w") and world.exists("ConfigMap/c", other)


def test_a_role_and_its_binding_apply_under_an_account_that_may_not_escalate(world):
    world.deploy(o.config_map("live"))
    verbs = ["get", "list", "create", "patch", "delete"]
    world.act_as([o.rule(["configmaps"]), o.rule(["roles", "rolebindings"], verbs)])
    role = o.rbac("Role", "reader", rules=[o.rule(["configmaps"], ["get"], [""])])
    world.commit({"app/rbac.yaml": [role, o.binding("reader", "reader", "default", world.ns)]})
    assert f"not validated yet: it needs Role/{world.ns}/reader" in world.diff().out
    assert world.sync().news == {"Role/reader": "created", "RoleBinding/reader": "created"}


def test_an_instance_may_use_a_field_that_its_crd_gains_in_the_same_commit(world):
    def schema(*fields):
        return {"type": "object", "properties": {field: {"type": "integer"} for field in fields}}

    world.deploy(o.crd(world.group, spec_schema=schema("size")), o.widget(world.group, "w"))
    world.deploy(o.crd(world.group, spec_schema=schema("size", "age")), o.widget(world.group, "w", spec={"age": 3}))
    assert world.get("Widget/w")["spec"] == {"age": 3}


def test_a_fail_closed_webhook_does_not_block_the_commit_that_repairs_it(world):
    operator = [o.crd(world.group), o.deployment("operator"), o.service("operator")]
    world.deploy(*operator, webhook_configuration(world), o.widget(world.group, "w"))
    assert world.sync().news == {}
    changed = o.widget(world.group, "w", spec={"size": 2})
    eventually(
        lambda: (
            "failed calling webhook"
            in world.deploy(*operator, webhook_configuration(world), changed, code=None).message
        )
    )
    changed["spec"]["size"] = 3
    world.deploy(*operator, webhook_configuration(world, "Ignore"), changed)
    assert world.get("Widget/w")["spec"] == {"size": 3}


def test_a_defaulted_strategy_changes_in_place(world):
    world.deploy(o.deployment("web"), o.deployment("db", kind="StatefulSet"))
    uids = world.uid("Deployment/web"), world.uid("StatefulSet/db")
    world.deploy(
        o.deployment("web", spec={"strategy": {"type": "Recreate"}}),
        o.deployment("db", kind="StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}}),
        force=True,
    )
    assert world.get("Deployment/web")["spec"]["strategy"] == {"type": "Recreate"}
    assert (world.uid("Deployment/web"), world.uid("StatefulSet/db")) == uids
    assert world.sync().news == {}


def test_names_with_colons_an_emoji_and_a_huge_crd_apply(world):
    big = o.crd(world.group, spec_schema={"type": "object", "description": "word " * 210_000})
    world.deploy(o.rbac("Role", "system:a b?c#d", rules=[]), o.config_map("smile", "😀 é"), big)
    assert world.get("ConfigMap/smile")["data"] == {"value": "😀 é"}
    assert world.exists("Role/system:a b?c#d")
    assert world.sync().news == {}


def test_owner_labels_do_not_reach_a_selector_that_shares_an_anchor(world):
    text = """
apiVersion: v1
kind: Service
metadata: {name: web, labels: &labels {app: web}}
spec: {selector: *labels, ports: [{port: 80}]}
"""
    world.commit({"app/web.yaml": text})
    world.source()
    world.sync()
    assert world.get("Service/web")["spec"]["selector"] == {"app": "web"}


def test_the_target_namespace_is_created_on_request_and_never_pruned(world):
    target = f"{world.ns}-target"
    assert "not found" in world.deploy(o.config_map("a"), targetNamespace=target, code=1).message
    world.deploy(o.config_map("a"), o.config_map("b", namespace=world.ns), targetNamespace=target, createNamespace=True)
    assert world.exists("ConfigMap/a", target) and world.exists("ConfigMap/b")
    assert world.deploy(o.config_map("b", namespace=world.ns)).news == {"ConfigMap/a": "deleted"}
    world.agent("delete", f"{world.ns}/app", "--purge", "--yes")
    assert world.exists(f"Namespace/{target}")


def test_a_chart_sees_the_real_cluster_and_brings_its_crds(world):
    template = """
apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  version: {{ .Capabilities.KubeVersion.Version }}
  widgets: "{{ .Capabilities.APIVersions.Has "GROUP/v1/Widget" }}"
  password: "x{{ randAlphaNum 20 }}"
  release: {{ .Release.Namespace }}/{{ .Release.Name }}
""".replace("GROUP", world.group)
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}
    world.commit({"app/Chart.yaml": chart, "app/templates/facts.yaml": template, "app/crds/w.yaml": o.crd(world.group)})
    world.source()
    world.sync()
    first = world.get("ConfigMap/facts")["data"]
    assert world.cluster.version.startswith(first["version"])
    assert (first["widgets"], first["release"]) == ("false", f"{world.ns}/app")
    world.sync()
    assert world.get("ConfigMap/facts")["data"] == first | {"widgets": "true"}
