"""JSON requests to the API server, over the `kubernetes` library's connections and credentials."""

import base64
import contextlib
import copy
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import orjson
import urllib3

from gitops_agent import __version__
from gitops_agent.cluster.kubeconfig import Login
from gitops_agent.cluster.refusals import PAUSES, document, pause_after, refusal_in
from gitops_agent.cluster.server_warnings import log_warnings
from gitops_agent.model.errors import PermanentError, Reason, TemporaryError
from gitops_agent.model.objects import Obj
from gitops_agent.system.redaction import conceal

JSON = "application/json"

# The server gives up on a request after a minute, and says why.
_TIMEOUT = urllib3.Timeout(connect=10, read=70)
_CREDENTIALS_TTL = 30


class Transport:
    def __init__(self, login: Login) -> None:
        from kubernetes.client.rest import RESTClientObject

        self._configuration = login.configuration
        self._configuration.connection_pool_maxsize = 32
        self.server: str = self._configuration.host
        try:
            manager = RESTClientObject(self._configuration).pool_manager
        except (ImportError, ValueError):  # Their words may quote the proxy's login.
            advice = "give an http:// or https:// URL, or install PySocks for socks5://"
            raise PermanentError(Reason.CLUSTER_ERROR, f"cannot use the proxy for {self.server}; {advice}") from None
        # Without a proxy, going straight to the one host's pool saves taking each URL apart twice.
        direct = type(manager) is urllib3.PoolManager and self.server.startswith(("https://", "http://"))
        self._pool: urllib3.HTTPConnectionPool = manager.connection_from_url(self.server) if direct else manager
        self._base = urlsplit(self.server).path if direct else self.server
        self._credentials = _Credentials(login)
        self._answered = threading.Event()
        self._login = login
        self.observe: Callable[[str, int], None] = lambda _method, _status: None
        """Told of each request. The status is 0 where there was no answer."""
        self.may_write: Callable[[], bool] = lambda: True
        """Asked before each attempt at a write, since a process can stand still for any time between two."""

    def acting_as(self, user: str) -> "Transport":
        """Shares this one's connections and credentials."""
        other = copy.copy(self)
        other._login = replace(self._login, persona={"as": user}) if user else self._login
        return other

    def stream(self, path: str, query: Mapping[str, str], accept: str, silence: float) -> "Stream":
        """A response that goes on, and fails when nothing has come for `silence` seconds."""
        url, timeout = f"{self._base}{path}?{urlencode(query)}", urllib3.Timeout(connect=10, read=silence)
        try:
            response = self._send("GET", url, None, {"Accept": accept}, timeout=timeout, preload=False)
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        if response.status >= 300:
            if response.status == 401:
                self._credentials.expire()
            raise refusal_in(response, self.server)
        return Stream(response, self._unreachable)

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Any = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Obj:
        """Every write here is idempotent or has a precondition, so any request may be sent again."""
        url = self._base + path + (f"?{urlencode(query)}" if query else "")
        data = None if body is None else orjson.dumps(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        attempt, renewed = 0, False
        while True:
            try:
                response = self._send(method, url, data, headers)
            except urllib3.exceptions.HTTPError as error:
                hopeless = isinstance(error, urllib3.exceptions.ReadTimeoutError) or not self._answered.is_set()
                if hopeless or attempt >= len(PAUSES):
                    raise self._unreachable(error) from None
                time.sleep(PAUSES[attempt])
            else:
                self._answered.set()
                if response.status < 300:
                    if method != "GET" and (warnings := response.headers.get("Warning")):
                        log_warnings(path, warnings)
                    return self._parse(response)
                if response.status == 401 and not renewed:
                    self._credentials.expire()
                    renewed = True
                    continue
                refusal = refusal_in(response, self.server)
                if (wait := pause_after(refusal, response, attempt)) is None:
                    raise refusal
                time.sleep(wait)
            attempt += 1

    def kubeconfig(self) -> bytes:
        """The same server and identity, self-contained, for a program that talks to the cluster itself."""

        def content(path: str | None) -> str | None:
            return path and base64.b64encode(Path(path).read_bytes()).decode()

        headers, settings = self._credentials.headers(), self._configuration
        scheme, _, token = headers.get("authorization", "").partition(" ")
        cluster = {
            "server": self.server,
            "certificate-authority-data": content(settings.ssl_ca_cert) if settings.verify_ssl else None,
            "insecure-skip-tls-verify": not settings.verify_ssl,
            "tls-server-name": settings.tls_server_name,
            "proxy-url": None if settings.no_proxy == urlsplit(self.server).hostname else settings.proxy,
        }
        user = {
            "token": token if scheme.lower() == "bearer" else None,
            **self._login.persona,
            "client-certificate-data": content(settings.cert_file),
            "client-key-data": content(settings.key_file),
        }
        conceal(token)
        parts = {"cluster": cluster, "user": user, "context": {"cluster": "agent", "user": "agent"}}
        named = {
            f"{key}s": [{"name": "agent", key: {k: v for k, v in part.items() if v}}] for key, part in parts.items()
        }
        return orjson.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "agent", **named})

    def _send(
        self,
        method: str,
        url: str,
        data: bytes | None,
        headers: dict[str, str],
        *,
        timeout: urllib3.Timeout = _TIMEOUT,
        preload: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        sent = urllib3.HTTPHeaderDict({**headers, **self._credentials.headers()})
        sent.extend([("User-Agent", f"gitops-agent/{__version__}"), *self._login.impersonation()])
        if method != "GET" and not self.may_write():
            raise TemporaryError(Reason.INTERRUPTED, "the agent no longer holds the Lease, so it stopped writing")
        status = 0
        try:
            response = self._pool.urlopen(
                method,
                url,
                body=data,
                headers=sent,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=preload,
            )
            status = response.status
            return response
        finally:
            self.observe(method, status)

    def _parse(self, response: urllib3.BaseHTTPResponse) -> Obj:
        if (body := document(response)) is None:
            raise TemporaryError(Reason.CLUSTER_ERROR, f"{self.server} does not answer like a Kubernetes API server")
        return body

    def _unreachable(self, error: Exception) -> TemporaryError:
        cause = error.__cause__ or error
        timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and not getattr(cause, "strerror", None)
        words = "it does not answer" if timed_out else getattr(cause, "strerror", None) or str(cause)
        message = f"cannot reach the cluster at {self.server}: {words}. Check --kubeconfig, --context and the network"
        return TemporaryError(Reason.CLUSTER_ERROR, message)


class Stream:
    """JSON documents, one to a line."""

    def __init__(self, response: urllib3.BaseHTTPResponse, explain: Callable[[Exception], Exception]) -> None:
        self._response = response
        self._explain = explain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()
        self._response.release_conn()

    def __iter__(self) -> Iterator[Obj]:
        rest = b""
        try:
            for chunk in self._response.stream(2**20):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(orjson.loads, filter(None, lines))
        except urllib3.exceptions.HTTPError as error:
            raise self._explain(error) from None

    def interrupt(self) -> None:
        """Ends the reading, from another thread."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            self._response.shutdown()


class _Credentials:
    def __init__(self, login: Login) -> None:
        self._login = login
        self._lock = threading.Lock()
        self._headers: dict[str, str] = {}
        self._until = 0.0
        self._refused = False

    def headers(self) -> dict[str, str]:
        with self._lock:
            if self._refused:
                self._login, self._refused, self._until = self._login.renewed(), False, 0
            if time.monotonic() >= self._until:
                self._headers = self._login.authorization()
                self._until = time.monotonic() + _CREDENTIALS_TTL
            return self._headers

    def expire(self) -> None:
        self._refused = True
