import json
import re

from tests.support import objects as o

CHART = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
FACTS = """apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  found: {{ dig "data" "a" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "given") | quote }}
  upgrade: "{{ .Release.IsUpgrade }}"
  version: {{ .Capabilities.KubeVersion.GitVersion }}
  has: {{ .Capabilities.APIVersions.Has "policy/v1beta1" }} {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}
  listed: {{ has "policy/v1beta1" .Capabilities.APIVersions }} {{ has "apps/v1" .Capabilities.APIVersions }}
"""
VALUES = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: values}\ndata: {all: {{ toJson .Values | quote }} }"


def test_a_chart_sees_the_cluster_even_when_it_brings_a_new_kind(world):
    world.create(o.obj("ConfigMap", "given", data={"a": "b"}))
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": world.group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    world.commit(
        {
            "app/Chart.yaml": CHART,
            "app/crds/a.yaml": o.obj(
                "CustomResourceDefinition", f"things.{world.group}", "apiextensions.k8s.io/v1", spec=spec
            ),
            "app/templates/facts.yaml": FACTS,
            "app/templates/thing.yaml": o.obj("Thing", "one", f"{world.group}/v1"),
        }
    )
    world.source()
    world.sync()
    version = json.loads(world.kubectl("version", "-o", "json"))["serverVersion"]["gitVersion"]
    facts = {"found": "b", "upgrade": "false", "version": version, "has": "false true", "listed": "false true"}
    assert world.get("ConfigMap/facts")["data"] == facts
    assert world.exists("Thing/one")

    spec["names"]["shortNames"] = [world.ns]
    crd = o.obj("CustomResourceDefinition", f"things.{world.group}", "apiextensions.k8s.io/v1", spec=spec)
    world.commit({"app/crds/a.yaml": crd})
    world.sync()
    assert world.get("ConfigMap/facts")["data"] == facts | {"upgrade": "true"}
    assert world.get(f"CustomResourceDefinition/things.{world.group}")["spec"]["names"]["shortNames"] == [world.ns]


def test_lookup_has_the_rights_of_an_account_in_one_namespace(world):
    world.create(o.obj("ConfigMap", "given", data={"a": "b"}))
    world.deploy(o.obj("ConfigMap", "first"), name="first")
    world.act_as([o.rule(["configmaps"])])
    world.commit({"app/Chart.yaml": CHART, "app/templates/facts.yaml": FACTS})
    world.source()
    world.sync("app")
    assert world.get("ConfigMap/facts")["data"]["found"] == "b"
    world.commit({"app/templates/facts.yaml": FACTS.replace(".Release.Namespace", '"kube-system"')})
    assert re.search('lookup was refused.*"kube-system"', world.sync("app", code=1).message)


def test_an_api_group_that_is_down_makes_no_object_vanish(empty_world):
    world = empty_world
    guard = '{{ if and (.Capabilities.APIVersions.Has "down.example.com/v1") (lookup "v1" "Namespace" "" "default") }}'
    kept = json.dumps(o.obj("ConfigMap", "kept"))
    world.commit(
        {
            "app/Chart.yaml": CHART,
            "app/templates/a.yaml": f"{guard}\n{kept}\n{{{{ end }}}}",
            "app/templates/b.yaml": VALUES,
        }
    )
    spec = {"group": "down.example.com", "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}}
    spec["versions"] = [
        {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    ]
    world.kubectl(
        "apply",
        manifest=o.obj("CustomResourceDefinition", "things.down.example.com", "apiextensions.k8s.io/v1", spec=spec),
    )
    world.kubectl("wait", "--for=create", "apiservice/v1.down.example.com")
    world.kubectl("wait", "--for=condition=Established", "crd/things.down.example.com")
    world.source()
    assert world.sync().actions["ConfigMap/kept"] == "created"

    # The group now belongs to a Service that does not exist.
    service = {"service": {"name": "gone", "namespace": world.ns}, "insecureSkipTLSVerify": True}
    patch = {"metadata": {"labels": None}, "spec": service}
    world.kubectl("patch", "apiservice/v1.down.example.com", "--type=merge", "-p", json.dumps(patch))
    world.kubectl("wait", "--for=condition=Available=false", "apiservice/v1.down.example.com")
    world.commit({"app/values.yaml": "a: 1"})
    assert world.sync().news == {"ConfigMap/values": "configured"}

    # Read in a way that only Helm can answer, the group's absence stops the render.
    indirect = '{{ if has "down.example.com/v1" .Capabilities.APIVersions }}'
    world.commit({"app/templates/a.yaml": f"{indirect}\n{kept}\n{{{{ end }}}}"})
    world.sync(code=None)
    assert world.exists("ConfigMap/kept")


def test_nulls_survive_the_api_server_and_a_changed_secret_renders_again(world):
    world.commit(
        {"app/Chart.yaml": CHART, "app/values.yaml": "{a: {b: 1, c: 2}, d: 3, e: 4}", "app/templates/a.yaml": VALUES}
    )
    world.create(o.obj("Secret", "given", stringData={"values.yaml": "f: 1"}))
    helm = {
        "valuesFrom": [{"kind": "Secret", "name": "given"}],
        "values": {"d": None},
        "set": {"a.b": None, "g[0]": "08"},
    }
    world.source(helm=helm)
    world.sync()
    assert json.loads(world.get("ConfigMap/values")["data"]["all"]) == {"a": {"c": 2}, "e": 4, "f": 1, "g": ["08"]}
    assert world.get("Source/app")["spec"]["helm"] == helm

    world.patch("Secret/given", {"stringData": {"values.yaml": "f: 2"}})
    world.agent("sync", "--once", "-n", world.ns, "app")
    assert json.loads(world.get("ConfigMap/values")["data"]["all"])["f"] == 2

    world.source(helm=helm | {"set": {"e": None}})
    world.sync()
    assert json.loads(world.get("ConfigMap/values")["data"]["all"]) == {"a": {"b": 1, "c": 2}, "f": 2}


def test_a_secret_is_decrypted_patched_and_substituted_until_its_key_is_lost(world):
    key = world.tool("age-keygen")
    world.create(o.obj("Secret", "keys", stringData={"a.agekey": key}))
    secret = json.dumps(o.obj("Secret", "db", stringData={"p": "hunter2", "host": "${HOST}"}))
    flags = [f"--age={re.search(r'age1[a-z0-9]+', key)[0]}", "--filename-override=a.yaml"]
    world.commit({"app/a.yaml": world.tool("sops", "encrypt", *flags, stdin=secret)})
    world.source()
    assert "still encrypted" in world.sync(code=1).message and not world.exists("Secret/db")

    world.source(
        decryption={"secretRef": {"name": "keys"}}, kustomize={"namePrefix": "x-"}, substitute={"vars": {"HOST": "h"}}
    )
    assert "hunter2" not in world.diff().text + world.sync().text
    assert world.get("Secret/x-db")["data"] == {"p": "aHVudGVyMg==", "host": "aA=="}

    world.patch("Secret/keys", {"stringData": {"a.agekey": world.tool("age-keygen")}})
    assert "no key in the Secret keys fits" in world.sync(code=1).message
    assert world.exists("Secret/x-db")
