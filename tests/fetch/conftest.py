import os
import subprocess
import threading
from contextlib import ExitStack
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from gitops_agent.fetch.fetcher import Fetcher
from gitops_agent.model.errors import AgentError
from gitops_agent.model.fetch_spec import FetchSpec
from gitops_agent.model.limits import Limits
from gitops_agent.sandbox import servers
from gitops_agent.system.toolbox import Toolbox


@pytest.fixture(scope="session")
def programs():
    toolbox = Toolbox()
    return {name: toolbox.path(name) for name in ("helm", "flux", "oras", "crane")}


@pytest.fixture(scope="session")
def registry_host():
    with servers.registry(Toolbox()) as host:
        yield host


@pytest.fixture(autouse=True)
def git_config(tmp_path, monkeypatch):
    """The user's own Git configuration."""
    path = tmp_path / "gitconfig"
    path.write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return path


@pytest.fixture
def tool(programs, tmp_path):
    def run(name, *args, cwd=tmp_path):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        done = subprocess.run([programs[name], *args], cwd=cwd, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def package(tool, tmp_path):
    """Package a version of the chart `shop` into a folder."""

    def run(version, into=tmp_path):
        chart = tmp_path / "shop"
        chart.mkdir(exist_ok=True)
        (chart / "Chart.yaml").write_text(f'apiVersion: v2\nname: shop\nversion: "{version}"\n')
        tool("helm", "package", chart, "-d", into)
        return into / f"shop-{version}.tgz"

    return run


@pytest.fixture
def www(tmp_path):
    (tmp_path / "www").mkdir()
    return tmp_path / "www"


@pytest.fixture
def served(www):
    with servers.file_server(www) as url:
        yield url


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def fetch(cache):
    """Fetch in a poll of its own."""

    def run(*, limits=None, timeout=30, allow_local=True, **spec):
        fetcher = Fetcher(cache, limits or Limits(), allow_local=allow_local)
        return fetcher.fetch(FetchSpec.model_validate(spec), timeout=timeout)

    return run


@pytest.fixture
def failure(fetch):
    def run(**spec):
        with pytest.raises(AgentError) as caught:
            fetch(**spec)
        return f"{caught.value.reason}: {caught.value.message}"

    return run


@pytest.fixture
def tree():
    return lambda root: {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


class _Front(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        self.status, headers, content = self.server.rule(self) or self.forward(body)
        self.send_response(self.status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def forward(self, body=b""):
        connection = HTTPConnection(self.server.behind, timeout=30)
        connection.request(self.command, self.path, body, dict(self.headers))
        with connection.getresponse() as reply:
            dropped = ("content-length", "transfer-encoding", "connection")
            answer = reply.status, {k: v for k, v in reply.getheaders() if k.lower() not in dropped}, reply.read()
        connection.close()
        return answer

    def log_message(self, *_):
        pass


@pytest.fixture
def front():
    """Put a recording proxy before a real server. `rule(request)` may answer instead: (status, headers, body)."""
    with ExitStack() as stack:

        def start(behind, rule=lambda request: None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Front))
            server.behind, server.rule, server.seen = urlsplit(behind).netloc or behind, rule, []
            server.host = f"127.0.0.1:{server.server_port}"
            server.url = f"http://{server.host}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start
