"""The one point that every message passes on its way to a log, a terminal or a status."""

import base64
import json
import re
import threading
from collections.abc import Iterable
from urllib.parse import quote

MASK = "***"

# Masking "true" or "80" would garble messages, and give the value away by its context.
_SHORTEST = 6
_URL_LOGIN = re.compile(r"\b((?!ssh://)[a-z][a-z0-9+]{1,15}://|ssh://(?=[^/\s@]*:))[^/\s]+@", re.IGNORECASE)
_URL_QUERY = re.compile(r"\b(https?://[^\s?\"']+\?)[^\s\"']+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

_lock = threading.Lock()
_secrets: set[str] = set()


def conceal(*values: str) -> None:
    """From now on, mask these values wherever they turn up, also encoded."""
    forms = set()
    for value in values:
        if len(value.strip()) >= _SHORTEST:
            raw = value.encode(errors="replace")
            forms |= {value.strip(), quote(raw, safe=""), base64.b64encode(raw).decode()}
    with _lock:
        _secrets.update(forms)


def concealed_in(values: Iterable[object]) -> tuple[str, ...]:
    """The concealed values that occur in these pieces of JSON."""
    text = json.dumps(list(values))
    with _lock:
        return tuple(sorted(secret for secret in _secrets if json.dumps(secret)[1:-1] in text))


def redact(text: str, *, keep_queries: bool = False) -> str:
    """`text` without credentials, concealed values, or characters that would steer a terminal."""
    with _lock:
        found = [secret for secret in _secrets if secret in text]
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _URL_LOGIN.sub(rf"\1{MASK}@", text)
    if not keep_queries:
        text = _URL_QUERY.sub(rf"\1{MASK}", text)
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
