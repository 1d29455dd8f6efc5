"""An X.509 certificate, reduced to what decisions about it need."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Certificate:
    pem: str
    issued: datetime
    expires: datetime
    names: frozenset[str] = frozenset()
    """The DNS names and IP addresses that it is valid for."""
    issuer: str = ""
    """The `pem` of the CA whose signature it bears, if that is a known one."""
    key: str = field(default="", repr=False)
    """Empty unless the matching private key is at hand."""
