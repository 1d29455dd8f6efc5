"""The settings that other tools have, and that translation needs."""

import yaml

from tests.support import objects as o

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"


def rendered(world):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(world.agent("render", "-f", world.files).out)}


def test_exclusions_unset_variables_annotations_and_replicas(world):
    files = {
        "a.yaml": o.config_map("a", "<${UNSET}>"),
        "b.yaml": "[",
        "deep/c.yaml": "[",
        "web.yaml": o.deployment("web"),
    }
    world.commit({f"app/{name}": content for name, content in files.items()} | {".sourceignore": "!b.yaml"})
    overlay = {"commonAnnotations": {"team": "shop"}, "replicas": [{"name": "web", "count": 3}]}
    world.source(exclude=["b.yaml", "/app/*/"], substitute={"allowUnset": True}, kustomize=overlay)
    found = rendered(world)
    assert found["a"]["data"] == {"value": "<>"} and found["web"]["spec"]["replicas"] == 3
    assert found["web"]["spec"]["template"]["metadata"]["annotations"] == {"team": "shop"}


def test_a_chart_without_its_crds_schema_hooks_or_a_values_file(world):
    hook = o.job("hook", annotations={"helm.sh/hook": "pre-install"})
    chart = {
        "Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0"},
        "values.schema.json": '{"type": "object", "required": ["absent"]}',
        "crds/widget.yaml": o.crd(world.group),
        "templates/all.yaml": yaml.safe_dump_all([o.config_map("a"), hook]),
    }
    world.commit({f"app/{name}": content for name, content in chart.items()})
    switches = dict.fromkeys(("skipCrds", "skipSchemaValidation", "ignoreMissingValuesFiles"), True)
    world.source(helm={"valuesFiles": ["absent.yaml"], **switches}, hooks=False)
    assert world.sync().actions == {"ConfigMap/a": "created"} and world.list("Job") == []


def test_a_tools_own_annotations_count_only_when_asked(world):
    seed = {f"{FLUX}/ssa": "IfNotPresent"}
    world.deploy(o.config_map("seed", "1", annotations=seed), o.config_map("b"))
    assert world.deploy(o.config_map("seed", "2", annotations=seed), o.config_map("b")).news
    world.kubectl("annotate", "configmap", "b", f"{FLUX}/reconcile=disabled")
    world.deploy(o.config_map("seed", "3", annotations=seed), o.config_map("b", "2"), selectors={"like": "Flux"})
    assert (world.value("seed"), world.value("b")) == ("2", "1")
    careful = o.config_map("c", annotations={f"{ARGO}/sync-options": "Validate=false, Prune=confirm"})
    world.deploy(careful, o.config_map("d"), name="other", selectors={"like": "ArgoCD"})
    assert world.deploy(o.config_map("d"), name="other").news == {"ConfigMap/c": "skipped"}


def test_fields_are_ignored_by_their_manager_or_in_every_list_item(world):
    env = [{"name": name, "value": "git"} for name in "AB"]
    rules = [{"managers": ["scaler"]}, {"paths": ["/spec/template/spec/containers/*/env/*/value"]}]
    world.deploy(o.deployment("web", spec={"replicas": 1}, container={"env": env}), ignore=rules)
    world.patch("Deployment/web", {"spec": {"replicas": 4}}, manager="scaler")
    world.kubectl("set", "env", "deployment/web", "B=live")
    assert world.sync().news == {}
    world.deploy(o.deployment("web", "example.com/app:2", spec={"replicas": 1}, container={"env": env}))
    spec = world.get("Deployment/web")["spec"]
    assert (spec["replicas"], spec["template"]["spec"]["containers"][0]["env"][1]["value"]) == (4, "live")


def test_only_the_named_objects_are_waited_for_and_a_failure_runs_its_hook_once(world):
    alarm = o.job("alarm", annotations={f"{ARGO}/hook": "SyncFail"})
    manifests = (o.deployment("web", "example.com/app:broken"), alarm)
    result = world.deploy(*manifests, waitFor=[{"kind": "ConfigMap", "name": "later"}], timeout="2s", code=1)
    assert "ConfigMap/" in result.message and "does not exist" in result.message and "web" not in result.message
    uid = world.uid("Job/alarm")
    world.sync(code=1)
    world.create(o.config_map("later"))
    world.sync()
    assert world.uid("Job/alarm") == uid
