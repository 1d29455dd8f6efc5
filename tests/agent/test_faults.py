import contextlib
import itertools
import json
import shutil
import signal
import socket
from pathlib import Path

import pytest
import yaml

from tests.support import objects as o
from tests.support.agent import running
from tests.support.processes import eventually
from tests.support.proxy import proxied


def test_a_source_that_is_deleted_while_the_watch_is_silent_and_then_expired_is_noticed(world):
    world.commit({f"{name}/a.yaml": o.config_map(name) for name in ("finalized", "forced")})
    with proxied(world) as proxy, running(world) as agent:
        for name in ("finalized", "forced"):
            world.save(name)
            world.reaches("Ready", name)
        expired = itertools.count()
        proxy.refuse = lambda request: (
            "sources?" in request.path and "watch" in request.path and not next(expired) and 410
        )
        proxy.era += 1
        world.patch("Source/forced", {"metadata": {"finalizers": None}})
        world.kubectl("delete", "source", "finalized", "forced", "--wait=false")
        eventually(lambda: not world.get("Source/finalized") and agent.metric("source_state") == 0)
    assert next(expired) > 1
    assert [world.exists(f"ConfigMap/{name}") for name in ("finalized", "forced")] == [False, True]


def test_it_carries_on_through_429s_a_new_token_and_a_restart_of_the_server(empty_world):
    world = empty_world
    values = map(str, itertools.count())

    def follows():
        world.commit({"app/a.yaml": o.config_map("a", value := next(values))})
        world.settle()
        eventually(lambda: world.value("a") == value)
        world.patch("ConfigMap/a", {"data": {"value": "drift"}})
        eventually(lambda: world.value("a") == value)

    config = yaml.safe_load(world.kubeconfig.read_text())
    old, token_file = config["users"][0]["user"]["token"], world.folder / "token"
    token_file.write_text(old)
    config["users"][0]["user"] = {"tokenFile": "token"}
    world.kubeconfig = world.folder / "kubeconfig"
    world.kubeconfig.write_text(json.dumps(config))
    with proxied(world) as proxy, running(world, until="installed the Source CRD") as agent:
        world.save()
        follows()

        busy = itertools.cycle([429, 429, None])
        proxy.refuse = lambda request: next(busy)
        follows()

        token_file.write_text(yaml.safe_load(world.sandbox.kubeconfig.read_text())["users"][0]["user"]["token"])
        proxy.refuse = lambda request: old in request.headers["authorization"] and 401
        follows()
        assert agent.metric("api_requests_total", code="429") and agent.metric("api_requests_total", code="401")

        world.sandbox.restart_api_server()
        follows()
        assert agent.get("/healthz")


@contextlib.contextmanager
def etcd_stopped(sandbox):
    sandbox._supervisor.kill("etcd")
    yield sandbox.folder / "etcd"
    for path in filter(Path.is_socket, sandbox.folder.iterdir()):
        path.unlink()
    sandbox._start_etcd()


@pytest.mark.parametrize("unnoticed", [False, True])
def test_it_carries_on_after_etcd_is_restored_to_lower_resource_versions(empty_world, unnoticed):
    world, backup = empty_world, empty_world.folder / "backup"
    world.commit({f"{name}/a.yaml": o.config_map(name, "1") for name in ("app", "new", "shrinks")})
    world.commit({"shrinks/b.yaml": o.config_map("pruned")})
    with running(world, until="installed the Source CRD") as agent:
        for name in ("app", "shrinks"):
            world.save(name)
            world.reaches("Ready", name)
        with etcd_stopped(world.sandbox) as data:
            shutil.copytree(data, backup)
        for number in range(300):
            world.create(o.config_map(f"filler-{number}"))
        revision = world.commit({"app/a.yaml": o.config_map("app", "2"), "shrinks/b.yaml": None})
        for name in ("app", "shrinks"):
            world.settle(name)
        assert world.value("app") == "2" and not world.exists("ConfigMap/pruned")

        if unnoticed:
            agent.process.send_signal(signal.SIGSTOP)
        with etcd_stopped(world.sandbox) as data:
            shutil.rmtree(data)
            backup.rename(data)
        world.sandbox.restart_api_server()
        agent.process.send_signal(signal.SIGCONT)

        eventually(lambda: (world.value("app"), world.status()["lastAppliedRevision"]) == ("2", revision))
        world.reaches("Ready", "shrinks", revision)
        assert not world.exists("ConfigMap/pruned")
        world.save("new")
        world.reaches("Ready", "new")
        world.patch("ConfigMap/app", {"data": {"value": "drift"}})
        eventually(lambda: world.value("app") == "2")


def test_a_changed_kubeconfig_is_used_at_once_and_a_silent_cluster_holds_up_no_other_source(world):
    text = world.kubeconfig.read_text()
    world.create(o.secret("spoke", value=text))
    world.commit({f"{name}/a.yaml": o.config_map(name) for name in ("app", "far")})
    world.save("far", kubeConfig={"secretRef": {"name": "spoke"}})
    world.save()
    with running(world, "--workers", "1"), socket.create_server(("127.0.0.1", 0)) as silent:
        world.reaches("Ready", "far")
        world.patch("Secret/spoke", {"stringData": {"value": "garbage"}})
        world.reaches("Error", "far")
        server = f"https://127.0.0.1:{silent.getsockname()[1]}"
        world.patch("Secret/spoke", {"stringData": {"value": text.replace(world.sandbox.server, server)}})
        silent.settimeout(30)
        with silent.accept()[0]:
            world.commit({"app/a.yaml": o.config_map("app", "2")})
            world.settle()
            assert world.value("app") == "2" and "not a valid" in world.conditions("far")["Ready"]["message"]
