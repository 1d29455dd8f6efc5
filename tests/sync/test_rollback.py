import shutil

from tests.support import objects as o
from tests.support.agent import running
from tests.support.processes import eventually

HOOK = """
apiVersion: batch/v1
kind: Job
metadata: {name: "EVENT-{{ .Values.note }}", annotations: {helm.sh/hook: EVENT}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: example.com/job:1}]}
"""
SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {value: "{{ .Values.note }}-{{ randAlphaNum 8 }}"}
"""


def roll_back(world, *args, code=0):
    return world.agent("rollback", "-n", world.ns, "app", "-o", "json", *args, code=code)


def outcomes(world):
    return [(entry["outcome"], entry["revision"]) for entry in world.status()["history"]]


def test_a_rollback_needs_no_remote_obeys_the_guards_and_lasts_until_the_files_change(world):
    world.deploy(o.config_map("a", "one"))
    first = world.revision
    world.create(o.config_map("older", "by hand"))
    world.deploy(o.config_map("a", "two"), o.config_map("new"), o.config_map("older"), o.claim("data"))
    bad = world.revision
    world.repo.folder.rename(world.folder / "gone")
    shutil.rmtree(world.folder / "cache")

    result = roll_back(world, code=3)
    assert result.news == {
        "ConfigMap/a": "configured",
        "ConfigMap/new": "deleted",
        "ConfigMap/older": "skipped",
        "PersistentVolumeClaim/data": "held",
    }
    status = world.status()
    assert (status["lastAppliedRevision"], status["rollback"]["from"], world.value("a")) == (first, bad, "one")
    assert world.true_conditions() == {"Ready", "Available", "Degraded"}
    assert world.conditions()["Degraded"]["reason"] == "RolledBack"
    assert outcomes(world) == [("RolledBack", first), ("Succeeded", bad), ("Succeeded", first)]

    (world.folder / "gone").rename(world.repo.folder)
    world.commit({"README.md": "Another team's commit"})
    world.agent("approve", "-n", world.ns, "app")
    assert world.sync().sources["app"]["revision"] == first and world.value("a") == "one"
    assert "is not tried again" in world.diff(code=None).text and len(outcomes(world)) == 3

    world.deploy(o.config_map("a", "three"))
    assert (world.value("a"), world.status()["lastAppliedRevision"]) == ("three", world.revision)
    assert "rollback" not in world.status() and world.true_conditions() == {"Ready", "Available"}


def test_rollbacks_go_further_back_or_to_a_named_revision_whatever_other_commits_came_between(world):
    world.deploy(o.config_map("a", "one"))
    assert "no earlier render" in roll_back(world, code=1).err
    first = world.revision
    world.deploy(o.config_map("a", "two"))
    world.deploy(o.config_map("a", "three"))
    for number in range(10):
        world.commit({"README.md": str(number)})
        world.sync()
    roll_back(world)
    assert world.value("a") == "two"
    roll_back(world)
    assert world.value("a") == "one"
    assert "no earlier render" in roll_back(world, code=1).err
    assert "not in the history" in roll_back(world, "--to", "0000000", code=2).err
    world.sync()
    assert world.value("a") == "one"
    world.sync("--refresh")
    assert world.value("a") == "three"
    roll_back(world, "--to", first.partition(":")[2][:7])
    assert world.value("a") == "one"


def test_a_rollback_runs_the_earlier_charts_rollback_hooks_once_and_restores_generated_values(world):
    hooks = {f"app/templates/{e}.yaml": HOOK.replace("EVENT", e) for e in ("pre-rollback", "post-rollback")}
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}
    world.commit({"app/Chart.yaml": chart, "app/templates/settings.yaml": SETTINGS, **hooks})
    world.source(helm={"values": {"note": "one"}})
    world.sync()
    value = world.value("settings")
    world.source(helm={"values": {"note": "two"}})
    world.sync()
    world.create(o.crd(world.group))
    eventually(lambda: world.ref("Widget/"))
    world.commit({"README.md": "The chart is rendered again, since the cluster has a new kind"})
    world.sync()
    assert world.list("Job") == []
    roll_back(world)
    jobs = {job["metadata"]["name"]: job["metadata"]["uid"] for job in world.list("Job")}
    assert sorted(jobs) == ["post-rollback-one", "pre-rollback-one"] and world.value("settings") == value
    world.sync()
    assert {job["metadata"]["uid"] for job in world.list("Job")} == set(jobs.values())
    assert world.value("settings") == value


def test_an_unhealthy_revision_is_rolled_back_by_itself_and_not_tried_again(world):
    world.deploy(o.config_map("a", "one"), wait=True, rollback=True)
    good = world.revision
    result = world.deploy(o.config_map("a", "two"), o.job("migrate", "example.com/job:broken"), code=1)
    bad = world.revision
    assert f"Rolled back to {good}" in result.message and "Job/" in result.message
    assert world.value("a") == "one" and not world.exists("Job/migrate")
    status = world.status()
    assert (status["lastAppliedRevision"], status["lastAttemptedRevision"]) == (good, bad)
    assert world.true_conditions() == {"Available", "Degraded", "Stalled"}
    assert outcomes(world) == [("RolledBack", good), ("Failed", bad), ("Succeeded", good)]
    with world.writes() as written:
        world.sync(code=1)
    assert written == []

    world.kubectl("delete", "secret", "gitops-agent.app.record")
    assert world.sync(code=1).news == {} and world.value("a") == "one"
    world.deploy(o.config_map("a", "three"))
    assert world.value("a") == "three" and "rollback" not in world.status()


def test_a_first_install_and_a_revision_that_wrote_nothing_are_not_rolled_back(world):
    world.deploy(o.config_map("a"), o.job("j", "example.com/job:broken"), wait=True, rollback=True, code=1)
    assert world.exists("ConfigMap/a") and "rollback" not in world.status()
    world.deploy(o.config_map("a"))
    world.deploy(o.config_map("a", "two", colour="red"), code=1)
    assert world.conditions()["Ready"]["reason"] == "InvalidObjects" and "rollback" not in world.status()
    roll_back(world)
    world.sync()
    assert world.conditions()["Ready"]["reason"] == "RolledBack"


def test_a_forged_request_applies_nothing(world):
    world.deploy(o.config_map("a", "one"))
    world.kubectl("annotate", "source", "app", "gitops-agent.dev/rollback-requested=sha256:00 nonsense")
    assert "is not in the Source's history" in world.sync(code=1).message
    assert world.sync().news == {}


def test_a_running_agent_rolls_back_in_the_middle_of_a_wait_and_keeps_repairing_towards_that(world):
    good = world.commit({"app/all.yaml": [o.config_map("a", "one")]})
    world.save(wait=True)
    with running(world):
        world.reaches("Ready")
        world.commit({"app/all.yaml": [o.config_map("a", "two"), o.job("endless", running=True)]})
        world.request_sync()
        eventually(lambda: world.exists("Job/endless"))
        world.repo.folder.rename(world.folder / "gone")
        roll_back(world)
        assert world.value("a") == "one" and not world.exists("Job/endless")
        (world.folder / "gone").rename(world.repo.folder)
        world.settle()
        world.settle()
        world.patch("ConfigMap/a", {"data": {"value": "drift"}})
        eventually(lambda: world.value("a") == "one")
        assert world.status()["lastAppliedRevision"] == good
    with running(world):
        world.settle()
        assert world.value("a") == "one"
        fixed = world.commit({"app/all.yaml": [o.config_map("a", "three")]})
        world.settle()
        assert (world.value("a"), world.status()["lastAppliedRevision"]) == ("three", fixed)


def test_a_revision_whose_wait_is_cut_short_by_a_broken_one_is_rolled_back_too(world):
    world.commit({"app/all.yaml": [o.config_map("a", "good")]})
    world.save(wait=True, rollback=True)
    with running(world):
        world.reaches("Ready")
        world.commit({"app/all.yaml": [o.config_map("a", "bad"), o.job("endless", running=True)]})
        world.request_sync()
        eventually(lambda: world.exists("Job/endless"))
        world.agent("pause", "configmap/a", "-n", world.ns)
        world.commit({"app/all.yaml": "a: ["})
        world.settle()
        assert world.conditions()["Ready"]["reason"] == "RolledBack" and not world.exists("Job/endless")
        world.agent("pause", "configmap/a", "-n", world.ns, "--end")
        eventually(lambda: world.value("a") == "good")
