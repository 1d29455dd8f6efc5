"""What every route shares: plain-text answers, and failures that stay out of them."""

import logging
from types import TracebackType
from typing import Any

from tornado.web import HTTPError, RequestHandler

from gitops_agent.model.errors import AgentError

_log = logging.getLogger(__name__)


class Handler(RequestHandler):
    def set_default_headers(self) -> None:
        self.clear_header("Server")
        self.set_header("Content-Type", "text/plain; charset=utf-8")

    def compute_etag(self) -> None:
        return None

    def answer(self, status: int, text: str) -> None:
        self.set_status(status)
        self.finish(text + "\n")

    def write_error(self, status_code: int, **_: Any) -> None:
        self.finish(self._reason.lower() + "\n")

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if isinstance(value, Exception) and not isinstance(value, HTTPError):
            _log.error("cannot answer a request: %s", AgentError.of(value).message)
