"""How a webhook's sender shows that it knows the token."""

import hashlib
import hmac
from collections.abc import Mapping

# GitHub, Gitea, Forgejo, Bitbucket, and anyone else.
_SIGNATURES = ("X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-Hub-Signature", "X-Signature")
_PINGS = {"X-GitHub-Event": "ping", "X-Gitea-Event": "ping", "X-Event-Key": "diagnostics:ping"}


class Proof:
    """Takes the body piece by piece, and keeps none of it."""

    def __init__(self, token: bytes, headers: Mapping[str, str]) -> None:
        self._token, self._mac = token, hmac.new(token, digestmod="sha256")
        self._signatures = [headers[name].lower().removeprefix("sha256=") for name in _SIGNATURES if headers.get(name)]
        scheme, _, bearer = headers.get("Authorization", "").partition(" ")
        offered = (headers.get("X-Gitlab-Token", ""), bearer.strip() if scheme.lower() == "bearer" else "")
        self._tokens = [each for each in offered if each]

    def add(self, chunk: bytes) -> None:
        self._mac.update(chunk)

    def flaw(self) -> str:
        """Empty if the sender knows the token."""
        if not self._signatures and not self._tokens:
            return "it carries no signature or token; give the sender the token as its secret"
        signed = [_same(each, self._mac.hexdigest().encode()) for each in self._signatures]
        shown = [_same(each, self._token) for each in self._tokens]
        if self._token and any(signed + shown):
            return ""
        return f"its {'signature' if signed else 'token'} does not match the token in spec.webhook.secretRef"


def is_ping(headers: Mapping[str, str]) -> bool:
    return any(headers.get(name) == value for name, value in _PINGS.items())


def _same(offered: str, expected: bytes) -> bool:
    """Hashed first, so that not even the length shows in the time. Latin-1 gives back a header's own bytes."""
    given = offered.encode("latin-1", errors="replace")
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(expected).digest())
