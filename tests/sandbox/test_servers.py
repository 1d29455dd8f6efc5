import http.client
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gitops_agent.sandbox.servers import file_server, registry
from gitops_agent.sandbox.supervisor import PortTakenError
from gitops_agent.system import process
from gitops_agent.system.toolbox import Toolbox


def ask(address, path, headers=None, method="GET", body=None):
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=30)
    connection.request(method, path, body, headers or {})
    with connection.getresponse() as reply:
        return reply.status, reply.headers, reply.read()


def git(*args, cwd=None):
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, args)]
    return subprocess.check_output(argv, cwd=cwd, env=process.clean_environment(), text=True).strip()


@pytest.fixture
def repository(tmp_path):
    """With so many tags that a clone compresses its request."""
    folder = tmp_path / "served" / "team" / "config.git"
    git("init", "-q", "-b", "main", folder)
    for number in range(30):
        git("commit", "-q", "--allow-empty", "-m", number, cwd=folder)
        git("tag", f"v{number}", cwd=folder)
    return folder


def test_a_file_is_sent_again_only_when_it_changed(tmp_path):
    (tmp_path / "index.yaml").write_text("one")
    with file_server(tmp_path) as url:
        status, headers, body = ask(url, "/index.yaml")
        assert (status, body) == (200, b"one")
        condition = {"If-None-Match": headers["ETag"]}
        assert ask(url, "/index.yaml", condition)[::2] == (304, b"")
        (tmp_path / "index.yaml").write_text("two")
        assert ask(url, "/index.yaml", condition)[::2] == (200, b"two")


def test_only_files_below_the_root_are_served(tmp_path):
    (tmp_path / "outside").write_text("private")
    (tmp_path / "root").mkdir()
    with file_server(tmp_path / "root") as url:
        assert {ask(url, path)[0] for path in ("/../outside", "/%2e%2e/outside", "/", "/no.git/info/refs")} == {404}


@pytest.mark.parametrize("version", [0, 2])
def test_git_clones_over_http(repository, tmp_path, version):
    with file_server(tmp_path / "served") as url:
        git("-c", f"protocol.version={version}", "clone", "-q", f"{url}/team/config.git", tmp_path / "clone")
    assert git("rev-parse", "HEAD", cwd=tmp_path / "clone") == git("rev-parse", "HEAD", cwd=repository)


def test_a_chunked_version_2_request_is_answered(repository, tmp_path):
    headers = {"Content-Type": "application/x-git-upload-pack-request", "Git-Protocol": "version=2"}
    chunks = iter([b"0014command=ls-refs\n", b"0000"])
    with file_server(tmp_path / "served") as url:
        assert b"refs/tags/v29" in ask(url, "/team/config.git/git-upload-pack", headers, "POST", chunks)[2]


def test_clients_in_the_same_process_do_not_starve_the_server(repository, tmp_path):
    with file_server(tmp_path / "served") as url, ThreadPoolExecutor(16) as pool:
        argv = ["git", "ls-remote", f"{url}/team/config.git"]
        assert set(pool.map(lambda _: process.run(argv, timeout=30).status, range(16))) == {0}


def test_the_registry_listens_on_loopback_only():
    with registry(Toolbox()) as address:
        assert ask(address, "/v2/")[0] == 200
        port = f":{int(address.partition(':')[2]):04X}"
        rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
        assert [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"] == [f"0100007F{port}"]


def test_a_taken_port_is_reported(tmp_path):
    with file_server(tmp_path) as url:
        port = int(url.rpartition(":")[2])
        for server in (file_server(tmp_path, port), registry(Toolbox(), port)):
            with pytest.raises(PortTakenError), server:
                pass
