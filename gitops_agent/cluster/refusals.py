"""What an answer other than success means, and whether to ask again."""

import re

import orjson
from urllib3 import BaseHTTPResponse

from gitops_agent.model.api_error import ApiError
from gitops_agent.model.objects import Obj, dig

PAUSES = (0.05, 0.3, 1.0)
_BUSY_ATTEMPTS = 10
_LONGEST_PAUSE = 10
_STORAGE_HICCUP = re.compile(r"etcdserver:|rpc error:|storage is \(re\)initializing")


class NoSuchPath(ApiError):
    """A 404 that names no object, so it does not show that one is absent."""


class ListExpired(ApiError):
    """The state that a list began with is gone. `token` leads to the rest of the list as it is now."""

    def __init__(self, message: str, token: str) -> None:
        super().__init__(410, message)
        self.token = token


def document(response: BaseHTTPResponse) -> Obj | None:
    try:
        body = orjson.loads(response.data)
    except orjson.JSONDecodeError:
        return None
    return body if isinstance(body, dict) else None


def refusal_in(response: BaseHTTPResponse, server: str) -> ApiError:
    status = response.status
    if status == 401:
        return ApiError(401, f"the cluster at {server} does not accept these credentials; log in again")
    body = document(response) or {}
    message = str(body.get("message") or f"{server} answered {status} {response.reason}")
    if status == 404 and not dig(body, "details", "name"):
        return NoSuchPath(404, message)
    if status == 410 and (token := dig(body, "metadata", "continue")):
        return ListExpired(message, token)
    causes = dig(body, "details", "causes", default=[]) if status == 422 else []
    return ApiError(status, message, [(c.get("field", ""), c.get("message", "")) for c in causes])


def pause_after(refusal: ApiError, response: BaseHTTPResponse, attempt: int) -> float | None:
    """How long to wait before trying again; None to give up."""
    after = response.headers.get("Retry-After", "")
    asked = min(float(after), _LONGEST_PAUSE) if after.isdecimal() else None
    if refusal.status == 429 and attempt < _BUSY_ATTEMPTS:
        return 1 if asked is None else asked
    passing = refusal.status in (502, 503, 504) or (
        refusal.status == 500 and (asked is not None or _STORAGE_HICCUP.search(refusal.message))
    )
    return max(PAUSES[attempt], asked or 0) if passing and attempt < len(PAUSES) else None
