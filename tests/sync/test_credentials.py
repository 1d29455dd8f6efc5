import base64
import socket

import pytest

from gitops_agent.system.toolbox import Toolbox
from tests.support import objects
from tests.support.certificates import Authority
from tests.support.gitea import gitea
from tests.support.sshd import ssh_key
from tests.support.world import Repository


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def forge(authority):
    with gitea(authority) as host:
        yield host


def save_secret(world, name, values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    world.kubectl("apply", manifest=objects.obj("Secret", name, data=data))
    return {"name": name}


def settings(name, value="1"):
    return objects.obj("ConfigMap", name, data={"value": value})


def test_a_private_repository_syncs_for_the_source_with_the_login_only(world, forge, authority):
    revision = world.commit({"app/a.yaml": settings("mine"), "other/a.yaml": settings("theirs")})
    git = {"url": forge.push(world.repo.folder, forge.repository())}
    world.source(git=git, path="app", secretRef={"name": "login"})
    assert "Secret login" in world.sync(code=1).message

    login = {"username": forge.user, "password": f"{forge.password}\n", "ca.crt": authority.ca}
    save_secret(world, "login", login)
    guess = save_secret(world, "guess", login | {"password": "not-the-password"})
    world.source("other", git=git | {"commit": revision.rpartition(":")[2]}, path="other", secretRef=guess)
    result = world.sync(code=1)
    assert world.status()["lastAppliedRevision"] == revision
    assert world.conditions("other")["Ready"]["reason"] == "AuthenticationFailed"
    assert world.exists("ConfigMap/mine")
    assert not world.exists("ConfigMap/theirs")
    assert "not-the-password" not in result.text + str(world.status("other"))


def test_an_unsigned_commit_changes_nothing(world, tmp_path):
    keys = save_secret(world, "keys", {"ci.pub": ssh_key(tmp_path / "ci")[1]})
    world.source(verify={"secretRef": keys})
    world.commit({"app/a.yaml": settings("signed")})
    signing = ["gpg.format=ssh", f"gpg.ssh.program={Toolbox().path('ssh-keygen')}", f"user.signingKey={tmp_path}/ci"]
    world.repo.git(*(word for setting in signing for word in ("-c", setting)), "commit", "--amend", "-S", "--no-edit")
    assert world.sync().news == {"ConfigMap/signed": "created"}

    world.commit({"app/a.yaml": settings("unsigned")})
    assert "is not signed" in world.sync(code=1).message
    assert world.conditions()["Ready"]["reason"] == "VerificationFailed"
    assert world.exists("ConfigMap/signed")
    assert not world.exists("ConfigMap/unsigned")


def test_a_change_in_a_private_include_is_synced_under_the_same_revision(world, forge, authority, tmp_path):
    revision = world.commit({"app/a.yaml": settings("main")})
    shared, name = Repository(tmp_path / "shared"), forge.repository()
    login = save_secret(world, "login", {"bearerToken": forge.token(), "ca.crt": authority.ca})
    for value in ("1", "2"):
        shared.commit({"base/b.yaml": settings("shared", value)})
        git = {"url": forge.push(shared.folder, name)}
        world.source(include=[{"git": git, "secretRef": login, "from": "base", "to": "app"}])
        world.sync()
        assert world.get("ConfigMap/shared")["data"] == {"value": value}
        assert world.status()["lastAppliedRevision"] == revision


def test_a_silent_server_or_a_refused_address_fails_only_its_own_source(world):
    world.commit({"app/a.yaml": settings("fine")})
    world.source()
    world.source("command", git={"url": "ext::true"})
    world.source("dash", git={"url": world.repo.url, "ref": "--all"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        world.source("silent", git={"url": f"http://127.0.0.1:{server.getsockname()[1]}/a.git"}, timeout="2s")
        world.sync(code=1)
    reasons = [world.conditions(name)["Ready"]["reason"] for name in ("app", "command", "dash", "silent")]
    assert reasons == ["Synced", "InvalidSource", "InvalidSource", "Timeout"]
    assert world.exists("ConfigMap/fine")
