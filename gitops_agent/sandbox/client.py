"""The few API calls that the sandbox makes itself. It shares no code with the agent that it is there to test."""

import json
import ssl
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any

from gitops_agent.sandbox.supervisor import LOOPBACK

Json = dict[str, Any]

UNREACHABLE = 0


class Client:
    """`call` is for one thread at a time. Each watch has a connection of its own."""

    def __init__(self, port: int, authority: str, token: str) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cadata=authority)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._connection = self._connect(timeout=15)

    def call(self, method: str, path: str, body: Json | None = None) -> tuple[int, bytes]:
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        try:
            content = None if body is None else json.dumps(body)
            self._connection.request(method, path, content, self._headers | {"Content-Type": kind})
            reply = self._connection.getresponse()
            return reply.status, reply.read()
        except (OSError, HTTPException) as error:
            self._connection.close()
            return UNREACHABLE, str(error).encode()

    def get(self, path: str) -> bytes:
        """Empty unless it is there."""
        status, content = self.call("GET", path)
        return content if status == 200 else b""

    def watch(self, path: str) -> Iterator[Json]:
        """Each object as it is now, and again when it changes, until the connection ends."""
        with closing(self._connect(timeout=None)) as connection:
            try:
                connection.request("GET", f"{path}?watch=true&resourceVersion=0", headers=self._headers)
                for line in connection.getresponse():
                    event = json.loads(line)
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        yield event["object"]
                    elif event.get("type") != "DELETED":
                        return
            except (OSError, HTTPException, ValueError):
                return

    def close(self) -> None:
        self._connection.close()

    def _connect(self, timeout: float | None) -> HTTPConnection:
        return HTTPSConnection(LOOPBACK, self._port, context=self._tls, timeout=timeout)
