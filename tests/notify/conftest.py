import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass
class Heard:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Inbox(ThreadingHTTPServer):
    """A receiver on loopback. `answers` maps a path to (status, headers, body) in turn, or to a function."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heard, self.answers, self.over = [], {}, threading.Event()

    def at(self, path):
        return [each for each in self.heard if each.path == path]

    def events(self, path):
        return [each.json["event"] for each in self.at(path)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append(Heard(self.path, self.headers, body))
        answers = self.server.answers.get(self.path)
        if callable(answers):
            answers(self)
            return
        status, headers, body = answers.pop(0) if answers else (200, {}, b"")
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox():
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()
