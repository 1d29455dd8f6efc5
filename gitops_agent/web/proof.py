"""How a webhook's sender shows that it knows the token."""

import base64
import binascii
import contextlib
import hashlib
import hmac
from collections.abc import Mapping

# GitHub, Gitea, Forgejo, Bitbucket, and anyone else.
_SIGNATURES = ("X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-Hub-Signature", "X-Signature")
_PINGS = {"X-GitHub-Event": "ping", "X-Gitea-Event": "ping", "X-Event-Key": "diagnostics:ping"}
_FORM, _FIELD = "application/x-www-form-urlencoded", b"payload="
_AS_QUOTED_PRINTABLE = bytes.maketrans(b"%+", b"= ")


class Proof:
    """Takes the body piece by piece, and keeps none of it."""

    def __init__(self, token: bytes, headers: Mapping[str, str]) -> None:
        self._token, self._mac = token, hmac.new(token, digestmod="sha256")
        self._signatures = [headers[name].lower().removeprefix("sha256=") for name in _SIGNATURES if headers.get(name)]
        is_form = self._signatures and headers.get("Content-Type", "").startswith(_FORM)
        self._form = _FormSignature(token) if is_form else None
        authorization = headers.get("Authorization", "")  # Harbor sends what was typed, with no scheme.
        scheme, _, bearer = authorization.partition(" ")
        login = {"bearer": bearer.strip(), "basic": _decoded(bearer.strip()).decode("latin-1").partition(":")[2]}
        offered = (headers.get("X-Gitlab-Token", ""), login.get(scheme.lower(), authorization))
        # Standard Webhooks, which GitLab's signing tokens follow.
        self._standard = [each[3:] for each in headers.get("Webhook-Signature", "").split() if each.startswith("v1,")]
        key = _decoded(token[6:].decode("latin-1")) if token.startswith(b"whsec_") else b""
        start = f"{headers.get('Webhook-Id', '')}.{headers.get('Webhook-Timestamp', '')}."
        self._standard_mac = hmac.new(key or token, start.encode("latin-1", errors="replace"), "sha256")
        self._tokens = [each for each in offered if each]

    def add(self, chunk: bytes) -> None:
        self._mac.update(chunk)
        if self._form:
            self._form.add(chunk)
        if self._standard:
            self._standard_mac.update(chunk)

    def flaw(self) -> str:
        """Empty if the sender knows the token."""
        if not (self._signatures or self._standard or self._tokens):
            return "it carries no signature or token; give the sender the token as its secret"
        macs = [self._mac, self._form.mac] if self._form else [self._mac]
        signed = [_same(each, mac.hexdigest().encode()) for each in self._signatures for mac in macs]
        signed += [_same(each, base64.b64encode(self._standard_mac.digest())) for each in self._standard]
        shown = [_same(each, self._token) for each in self._tokens]
        if self._token and any(signed + shown):
            return ""
        return f"its {'signature' if signed else 'token'} does not match the token in spec.webhook.secretRef"


class _FormSignature:
    """GitHub signs a form as it is sent. Gitea signs the JSON, before it becomes the form's one field."""

    def __init__(self, token: bytes) -> None:
        self.mac = hmac.new(token, digestmod="sha256")
        self._skip, self._rest = len(_FIELD), b""

    def add(self, chunk: bytes) -> None:
        text, self._skip = self._rest + chunk[self._skip :], max(self._skip - len(chunk), 0)
        cut = text.find(b"%", -2)  # An escape may end in the next piece.
        text, self._rest = (text, b"") if cut < 0 else (text[:cut], text[cut:])
        # Anyone can send this, and urllib's decoder is slow enough to hold up the probes.
        self.mac.update(binascii.a2b_qp(text.translate(_AS_QUOTED_PRINTABLE)))


def is_ping(headers: Mapping[str, str]) -> bool:
    return any(headers.get(name) == value for name, value in _PINGS.items())


def _decoded(text: str) -> bytes:
    with contextlib.suppress(ValueError):
        return base64.b64decode(text)
    return b""


def _same(offered: str, expected: bytes) -> bool:
    """Hashed first, so that not even the length shows in the time. Latin-1 gives back a header's own bytes."""
    given = offered.encode("latin-1", errors="replace")
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(expected).digest())
