"""Takes the Sources' notifications, refuses some of them, and looks for secrets in all."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from chaos import leaks
from chaos.model import PRIVATE_CANARY
from gitops_agent.sandbox.supervisor import LOOPBACK

_REFUSALS = {7: 503, 15: 404}
"""By a request's place among twenty. The agent tries the first kind again, and reports the second."""


class Receiver:
    def __init__(self) -> None:
        self.count = 0
        self.leaks: list[str] = []
        self.secret: dict[str, str] = {}
        """What a Source needs to post here. The address is as secret as the token."""

    @contextmanager
    def running(self) -> Iterator[Self]:
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.leaks += leaks.find(bytes(self.headers) + body, "a notification")
                receiver.count += 1
                self.send_response(_REFUSALS.get(receiver.count % 20, 204))
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
            address = f"http://{LOOPBACK}:{server.server_port}/{PRIVATE_CANARY}-address"
            self.secret = {"address": address, "token": f"{PRIVATE_CANARY}-signing-key"}
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
