"""Places to publish to: files and Git repositories over HTTP, and an OCI registry. None asks for a login."""

import errno
import hashlib
import mimetypes
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gitops_agent.model.errors import AgentError, Reason, TemporaryError
from gitops_agent.model.limits import MIB
from gitops_agent.sandbox.supervisor import LOOPBACK, PortTakenError, Supervisor
from gitops_agent.system import process
from gitops_agent.system.toolbox import Toolbox

_GIT_PATH = re.compile(r"\.git/(info/refs|git-upload-pack|git-receive-pack)$")


@contextmanager
def file_server(root: Path, port: int = 0) -> Iterator[str]:
    """Serve `root` read-only, and each `*.git` below it by Git's smart protocol. Yields the base URL."""
    try:
        server = _Server((LOOPBACK, port), partial(_Handler, root.resolve()))
    except OSError as error:
        message = f"cannot listen on {LOOPBACK}:{port}: {error.strerror}"
        if error.errno == errno.EADDRINUSE:
            raise PortTakenError(message) from None
        raise TemporaryError(Reason.CLUSTER_ERROR, message) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def registry(toolbox: Toolbox, port: int = 0) -> Iterator[str]:
    """Run an in-memory OCI registry that speaks plain HTTP. Yields its host and port."""
    crane = toolbox.path("crane")
    with Supervisor() as supervisor:

        def announced() -> list[str]:
            return re.findall(r"serving on port (\d+)\n", supervisor.log("crane"))

        supervisor.start("crane", [crane, "registry", "serve", f"--address={LOOPBACK}:{port}"])
        supervisor.wait_until("crane", announced)
        yield f"{LOOPBACK}:{announced()[0]}"


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up whenever it likes.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """One request per connection, so that a stopped server answers nobody."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, root: Path, *args: Any) -> None:
        self._root = root
        super().__init__(*args)

    def do_GET(self) -> None:
        quoted, _, query = self.path.partition("?")
        path = unquote(quoted)
        try:
            body = self._body()
            target = (self._root / path.lstrip("/")).resolve()
            if not target.is_relative_to(self._root):
                self._reply(404)
            elif _GIT_PATH.search(path):
                self._git(path, query, body)
            elif self.command == "POST":
                self._reply(405)
            else:
                self._file(target)
        except ValueError:
            self._reply(400)
        except AgentError as error:
            self._reply(500, body=error.message.encode())

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass  # Trailers.
        return b"".join(chunks)

    def _file(self, path: Path) -> None:
        try:
            content = path.read_bytes()
        except OSError:
            self._reply(404)
            return
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if tag in self.headers.get("If-None-Match", ""):
            self._reply(304, {"ETag": tag})
            return
        kind, encoding = mimetypes.guess_type(path)
        kind = kind if kind and not encoding else "application/octet-stream"
        self._reply(200, {"ETag": tag, "Content-Type": kind}, content)

    def _git(self, path: str, query: str, body: bytes) -> None:
        cgi = {
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_PROJECT_ROOT": str(self._root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        # Like the big hosts, hand out any commit by its id.
        argv = ["git", "-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true", "http-backend"]
        done = process.run(argv, env=cgi, stdin=body, timeout=300, max_output=1024 * MIB, queue=False)
        head, found, content = done.stdout.partition(b"\r\n\r\n")
        if not found:
            self._reply(500, body=done.stderr.encode())
            return
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        self._reply(int(headers.pop("Status", "200").split()[0]), headers, content)

    def _reply(self, status: int, headers: Mapping[str, str] | None = None, body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(len(body)), "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
