import hmac
import logging
import socket
from contextlib import suppress

import requests
from hypothesis import given
from hypothesis import strategies as st

from gitops_agent.cluster.sources import install_crd
from gitops_agent.cluster.targets import Targets
from gitops_agent.web.listener import Probes, listening
from tests.fuzz.inputs import SECRET, soup, tries
from tests.support import objects

NAMES = ["X-Hub-Signature-256", "X-Gitlab-Token", "Authorization", "Content-Length", "Transfer-Encoding", "Host"]
NAMES += ["Content-Type", "Content-Encoding", "Expect", "Cookie", "X-GitHub-Event", ""]
WORDS = ("sha256=", "Bearer ", "chunked", "gzip", "100-continue", "multipart/form-data; boundary=", "9" * 5000)
HEADERS = st.lists(st.tuples(st.sampled_from(NAMES), soup("15-, ;:\r", *WORDS, SECRET[:-1], most=3)), max_size=3)
BODIES = soup("{}5a%=&", "\r\n", "0\r\n\r\n", "-1\r\n", "zz\r\n").map(str.encode)


def test_no_request_passes_without_the_token_or_breaks_the_listener(world, caplog, monkeypatch):
    monkeypatch.setattr("gitops_agent.web.hooks._REFUSAL_SECONDS", 0)
    install_crd(world.cluster)
    world.create(objects.secret("hook", token=SECRET))
    world.create(world.source(webhook={"secretRef": {"name": "hook"}}))
    path = f"/hooks/{world.ns}/app"

    @tries(60)
    @given(st.sampled_from(["", "", "/", "?a=%ff", "%ff", "/../a"]), HEADERS, BODIES)
    def check(suffix, headers, body):
        fields = {"Host": "localhost", "Content-Length": len(body), "Connection": "close"} | dict(headers)
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        answer = b""
        with socket.create_connection((host, int(port)), 30) as client, suppress(ConnectionError, TimeoutError):
            client.sendall(f"POST {path}{suffix} HTTP/1.1\r\n{head}\r\n".encode() + body)
            client.settimeout(0.1)  # The server rightly waits for a body that is shorter than announced.
            answer = client.recv(4096)
        assert answer[9:10] in (b"", b"1", b"4"), answer
        signed = {"X-Signature": hmac.new(SECRET.encode(), body, "sha256").hexdigest(), "X-GitHub-Event": "ping"}
        assert requests.post(f"http://{address}{path}", body, headers=signed, timeout=30).status_code == 200
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]

    with listening("127.0.0.1:0", Probes(str, str, bytes), Targets(world.cluster)) as address:
        host, port = address.split(":")
        check()
    assert SECRET[:-1] not in caplog.text
