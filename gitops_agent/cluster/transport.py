"""JSON requests to the API server, over the `kubernetes` library's connections and credentials."""

import base64
import contextlib
import copy
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import orjson
import urllib3

from gitops_agent import __version__
from gitops_agent.cluster.kubeconfig import Login
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.objects import Obj, dig
from gitops_agent.system.redaction import conceal

JSON = "application/json"

# The server gives up on a request after a minute, and says why.
_TIMEOUT = urllib3.Timeout(connect=10, read=70)
_PAUSES = (0.05, 0.3, 1.0)
_BUSY_ATTEMPTS = 10
_CREDENTIALS_TTL = 30
_STORAGE_HICCUP = re.compile(r"etcdserver:|rpc error:|storage is \(re\)initializing")


class Transport:
    def __init__(self, login: Login) -> None:
        from kubernetes.client.rest import RESTClientObject

        self._configuration = login.configuration
        self._configuration.connection_pool_maxsize = 32
        self.server: str = self._configuration.host
        manager = RESTClientObject(self._configuration).pool_manager
        # Without a proxy, going straight to the one host's pool saves taking each URL apart twice.
        direct = type(manager) is urllib3.PoolManager and self.server.startswith(("https://", "http://"))
        self._pool: urllib3.HTTPConnectionPool = manager.connection_from_url(self.server) if direct else manager
        self._base = urlsplit(self.server).path if direct else self.server
        self._credentials = _Credentials(login)
        self._answered = threading.Event()
        self._user = ""
        self.observe: Callable[[str, int], None] = lambda _method, _status: None
        """Told of each request. The status is 0 where there was no answer."""

    def acting_as(self, user: str) -> "Transport":
        """Shares this one's connections and credentials."""
        other = copy.copy(self)
        other._user = user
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
            raise self._refusal(response)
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
        attempt = 0
        while True:
            try:
                response = self._send(method, url, data, headers)
            except urllib3.exceptions.HTTPError as error:
                hopeless = isinstance(error, urllib3.exceptions.ReadTimeoutError) or not self._answered.is_set()
                if hopeless or attempt >= len(_PAUSES):
                    raise self._unreachable(error) from None
                pause = _PAUSES[attempt]
            else:
                self._answered.set()
                if response.status < 300:
                    return self._parse(response)
                refusal = self._refusal(response)
                if (pause := self._pause_after(refusal, response, attempt)) < 0:
                    raise refusal
            time.sleep(pause)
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
            "as": self._user,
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
        headers = {**headers, **self._credentials.headers(), "User-Agent": f"gitops-agent/{__version__}"}
        if self._user:
            headers["Impersonate-User"] = self._user
        status = 0
        try:
            response = self._pool.urlopen(
                method,
                url,
                body=data,
                headers=headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=preload,
            )
            status = response.status
            return response
        finally:
            self.observe(method, status)

    def _pause_after(self, refusal: ApiError, response: urllib3.BaseHTTPResponse, attempt: int) -> float:
        """How long to wait before trying again; negative to give up."""
        if refusal.status == 401 and attempt == 0:
            self._credentials.expire()
            return 0
        if refusal.status == 429 and attempt < _BUSY_ATTEMPTS:
            asked = response.headers.get("Retry-After", "")
            return min(int(asked), 10) if asked.isdigit() else 1
        passing = refusal.status in (502, 503, 504) or (
            refusal.status == 500 and _STORAGE_HICCUP.search(refusal.message)
        )
        return _PAUSES[attempt] if passing and attempt < len(_PAUSES) else -1

    def _parse(self, response: urllib3.BaseHTTPResponse) -> Obj:
        if (body := _json(response)) is None:
            raise TemporaryError(Reason.CLUSTER_ERROR, f"{self.server} does not answer like a Kubernetes API server")
        return body

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        if response.status == 401:
            return ApiError(401, f"the cluster at {self.server} does not accept these credentials; log in again")
        body = _json(response) or {}
        causes = dig(body, "details", "causes", default=[]) if response.status == 422 else []
        message = body.get("message") or f"{self.server} answered {response.status} {response.reason}"
        return ApiError(response.status, message, [(c.get("field", ""), c.get("message", "")) for c in causes])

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

    def headers(self) -> dict[str, str]:
        with self._lock:
            if time.monotonic() >= self._until:
                self._headers = self._login.authorization()
                self._until = time.monotonic() + _CREDENTIALS_TTL
            return self._headers

    def expire(self) -> None:
        self._until = 0


def _json(response: urllib3.BaseHTTPResponse) -> Obj | None:
    try:
        body = orjson.loads(response.data)
    except orjson.JSONDecodeError:
        return None
    return body if isinstance(body, dict) else None
