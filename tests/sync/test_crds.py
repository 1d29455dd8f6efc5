import json

import yaml

from tests.support import objects as o


def names(world, *kinds):
    return [f"CustomResourceDefinition/{kind}s.{world.group}" for kind in kinds]


def test_patterns_choose_what_is_installed_but_what_is_installed_keeps_being_upgraded(world):
    def crds(*versions):
        return [o.crd(world.group, kind, versions=versions) for kind in ("Widget", "Gadget", "Gizmo")]

    world.create(o.crd(world.group, "Gizmo"))
    world.commit({"app/all.yaml": crds("v1", "v2")})
    world.source(crds={"patterns": ["*.example.com/W*"]})
    preview = world.diff().out
    assert f"included: {world.group}/Widget matches *.example.com/W*" in preview
    assert f"left out: {world.group}/Gadget matches none of crds.patterns" in preview
    assert "Gizmo matches no pattern, but it is already installed; its spec differs" in preview
    assert world.sync().actions == dict(
        zip(names(world, "widget", "gadget", "gizmo"), ("created", "skipped", "configured"), strict=True)
    )


def test_create_only_and_skip_neither_upgrade_nor_prune(world):
    (name,) = names(world, "widget")
    assert world.deploy(o.crd(world.group), crds={"policy": "Skip"}).actions == {name: "skipped"}
    assert world.deploy(o.crd(world.group), crds={"policy": "CreateOnly"}).actions == {name: "created"}
    for policy in ("CreateOnly", "Skip"):
        result = world.deploy(o.crd(world.group, versions=("v1", "v2")), crds={"policy": policy}, pruneGuard=False)
        assert result.actions == {name: "skipped"}
    assert len(world.get(name)["spec"]["versions"]) == 1


def test_diff_tells_a_new_version_label_from_a_new_spec(world):
    world.deploy(o.crd(world.group, labels={"app.kubernetes.io/version": "1"}))
    assert "is unchanged: included: no crds.patterns are set" in world.diff(code=0).out
    world.commit({"app/all.yaml": o.crd(world.group, labels={"app.kubernetes.io/version": "2"})})
    assert "only its version label differs" in world.diff().out


def test_an_injected_conversion_bundle_is_not_a_difference(world):
    bundle = yaml.safe_load(world.sandbox.kubeconfig.read_text())["clusters"][0]["cluster"][
        "certificate-authority-data"
    ]

    def definition(**more):
        crd = o.crd(world.group, **more)
        client = {"service": {"name": "convert", "namespace": world.ns}, "caBundle": "Cg=="}
        crd["spec"]["conversion"] = {
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client},
        }
        return crd

    (name,) = names(world, "widget")
    world.deploy(definition())
    injection = {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}
    world.kubectl("patch", name, "--type=merge", "-p", json.dumps(injection))
    world.diff(code=0)
    world.deploy(definition(labels={"new": "label"}))
    assert world.get(name)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == bundle


def test_an_upgrade_that_drops_a_stored_version_is_refused_clearly(world):
    world.deploy(o.crd(world.group))
    message = world.deploy(o.crd(world.group, versions=("v2",)), code=1).message
    assert "drops version v1" in message and "status.storedVersions" in message


def test_a_crd_whose_names_are_taken_fails_at_once(world):
    world.create(o.crd(world.group))
    clash = o.crd(world.group, "Gadget")
    clash["spec"]["names"]["singular"] = "widget"
    assert "already in use" in world.deploy(clash, code=1).message
