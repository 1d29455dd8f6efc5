"""Who may look: whoever knows the token in a Secret, or has a cookie that was signed with it."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import logging
import math
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor

from tornado.web import create_signed_value, decode_signed_value

from gitops_agent.cluster.client import Cluster
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.errors import AgentError, UsageError
from gitops_agent.model.objects import SECRET, Ref, dig
from gitops_agent.system.redaction import conceal

_log = logging.getLogger(__name__)

COOKIE = "gitops-agent-ui"
SESSION_DAYS = 0.5
_SHORTEST = 16
_FRESH_SECONDS = 2
_PATIENCE = 1


class Gate:
    """It keeps no sessions, so any replica honours another's cookie, and a new token ends them all."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        if not (match := re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-.a-z0-9]*)", name)):
            raise UsageError("--ui-token-secret takes the NAMESPACE/NAME of a Secret that has the key token")
        self._cluster, self._ref = cluster, Ref(*SECRET, match[1], match[2])
        self._token, self._problem, self._read_at = b"", "", -math.inf
        self._reader = ThreadPoolExecutor(1, "dashboard token")
        self._reading: Future[None] = self._reader.submit(self._read)

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    async def usable(self) -> bool:
        """However many ask, the Secret is read once in a while."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            if self._reading.done():
                self._reading = self._reader.submit(self._read)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._reading)), _PATIENCE)
        return bool(self._token)

    def is_token(self, offered: bytes) -> bool:
        """Hashed first, so that not even the length shows in the time."""
        token = self._token
        same = hmac.compare_digest(hashlib.sha256(offered.strip()).digest(), hashlib.sha256(token).digest())
        return same and bool(token)

    def new_session(self) -> bytes:
        return create_signed_value(self._token, COOKIE, "viewer")

    def is_session(self, cookie: str) -> bool:
        token = self._token
        with contextlib.suppress(ValueError):
            return bool(token and decode_signed_value(token, COOKIE, cookie, SESSION_DAYS, min_version=2))
        return False

    def _read(self) -> None:
        try:
            secret = self._cluster.get(self._ref)
            token = base64.b64decode(dig(secret, "data", "token", default="")).strip()
            conceal(token.decode(errors="replace"))
            problem = "" if len(token) >= _SHORTEST else f"needs the key token, with at least {_SHORTEST} characters"
            self._token, problem = b"" if problem else token, problem if secret else "does not exist"
        except Exception as caught:
            problem = f"cannot be read ({AgentError.of(caught).message})"
            # An outage revokes nothing; a refusal does.
            if isinstance(caught, ApiError) and caught.status == 403:
                self._token = b""
        if problem and problem != self._problem:
            meanwhile = "keeps the last token" if self._token else "lets nobody in"
            _log.warning("%s %s; meanwhile the dashboard %s", self._ref, problem, meanwhile)
        self._problem, self._read_at = problem, time.monotonic()
