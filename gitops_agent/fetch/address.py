"""Takes a URL apart, so that its login travels separately and equal repositories compare equal."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from gitops_agent.model.errors import PermanentError, Reason
from gitops_agent.system.redaction import conceal

_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418, "oci": 443}
_SCHEMES = {"git+ssh": "ssh", "ssh+git": "ssh"}
_LONGEST = 16_384
_SCP = re.compile(r"(?:(\w[^/:]*)@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\]):(?![:-])(.+)")
_HOST = re.compile(r"\w[\w.-]*|[0-9a-f]*:[0-9a-f:.]*")


@dataclass(frozen=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)
    bearer: bool = False
    """The password is a token that is sent as it is."""

    @property
    def header(self) -> str:
        if self.bearer:
            return f"Bearer {self.password}"
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


@dataclass(frozen=True)
class Address:
    """`url` has no login. `host` has a port unless that is the default. A local path has the scheme `file`."""

    url: str
    scheme: str
    host: str
    path: str
    login: Login | None = None

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def identity(self) -> str:
        """Part of every cache key: what one login fetched is never given to another."""
        return self.login.header if self.login else ""

    @property
    def repository(self) -> str:
        """The same for every spelling of one repository."""
        return f"{self.host}/{self.path.strip('/').removesuffix('.git').rstrip('/')}"

    def __str__(self) -> str:
        return self.url.partition("?")[0]  # A query may hold a token.


def parse_address(text: str, name: str) -> Address:
    """`name` is the field that `text` came from. Errors never quote `text`: it may hold a login."""
    text = text.strip()
    if text.startswith("-") or not text.isprintable() or not text:
        raise invalid(name, "must not be blank, start with a dash or contain control characters")
    if len(text) > _LONGEST:
        raise invalid(name, f"is longer than {_LONGEST:,} characters")
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text):
        try:
            return _parse_url(text)
        except ValueError:
            problem = "has no valid host and port; in a login, write special characters as %XX"
            raise invalid(name, problem) from None
    if ":" not in text.partition("/")[0]:
        return _local(os.path.expanduser(text))  # noqa: PTH111 (Path raises on an unknown user)
    if (match := _SCP.fullmatch(text)) and "@" not in match[3].partition("/")[0] and match[2] not in _PORTS:
        return Address(text, "ssh", match[2].lower(), match[3])
    raise invalid(name, "is not a supported address; write it like https://example.com/repository")


def _local(path: str) -> Address:
    path = os.path.realpath(path)
    return Address(path, "file", "", path)


def _parse_url(text: str) -> Address:
    parts = urlsplit(text)
    scheme = _SCHEMES.get(parts.scheme, parts.scheme)
    if scheme == "file" and parts.netloc in ("", "localhost") and "%00" not in parts.path:
        return _local(unquote(parts.path))
    host, server = parts.hostname or "", parts.netloc.rpartition("@")[2]
    # An "@" after the host is usually the end of a login with a "/", "?" or "#" in it.
    if not _HOST.fullmatch(host) or "@" in parts.fragment or (parts.netloc.endswith(":") and "@" in text):
        raise ValueError
    host = f"[{host}]" if ":" in host else host
    if parts.port not in (None, _PORTS.get(scheme)):
        host += f":{parts.port}"
    login = Login(unquote(parts.username or ""), unquote(parts.password or ""))
    if not (login.username + login.password).isprintable() or login.username.startswith("-"):
        raise ValueError
    conceal(login.password, parts.password or "")
    rest = parts.path + (f"?{parts.query}" if parts.query else "")
    if scheme == "ssh":  # Its user name is no secret, and it has no use for a password.
        return Address(
            f"ssh://{parts.username + '@' if parts.username else ''}{server}{rest}", scheme, host, parts.path
        )
    if not (login.username or login.password):
        return Address(f"{scheme}://{host}{rest}", scheme, host, parts.path)
    conceal(login.header.removeprefix("Basic "))
    if login.password in ("", "x-oauth-basic") and login.username not in parts.path.split("/"):
        conceal(login.username)  # A token, unless it is the owner's name.
    return Address(f"{scheme}://{host}{rest}", scheme, host, parts.path, login)


def invalid(name: str, problem: str) -> PermanentError:
    return PermanentError(Reason.INVALID_SOURCE, f"spec.{name} {problem}")
