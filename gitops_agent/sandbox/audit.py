"""What clients asked of the API server, from its own audit log."""

import json
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from gitops_agent.sandbox.credentials import CONTROLLER_MANAGER, NODE

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-aggregator", CONTROLLER_MANAGER, NODE]},
        # A request is logged before it is served, so none that was answered is missing. The name of a created
        # object and the options of a delete are in the body, so those two are logged again at the end.
        {"level": "Metadata", "verbs": ["create"], "omitStages": ["ResponseStarted"]},
        {"level": "Request", "verbs": ["delete"], "omitStages": ["ResponseStarted"]},
        {"level": "Metadata", "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"]},
    ],
}
_FINISH_SECONDS = 2


@dataclass(frozen=True)
class AuditedRequest:
    """`resource` is the plural without any subresource, and empty for discovery."""

    user: str
    verb: str
    resource: str
    namespace: str
    name: str
    uri: str
    dry_run: bool


class AuditLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "audit.log"
        self._path.touch(mode=0o600)
        policy = folder / "audit-policy.json"
        policy.write_text(json.dumps(_POLICY))
        self.flags = [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._path}",
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=1000000",  # In megabytes: never rotate.
        ]
        self._offset = 0
        self._requests: dict[str, AuditedRequest] = {}
        self._unfinished: set[str] = set()
        self._lock = threading.Lock()

    def requests(self) -> list[AuditedRequest]:
        with self._lock:
            self._read()
            awaited, deadline = set(self._unfinished), time.monotonic() + _FINISH_SECONDS
            while awaited & self._unfinished and time.monotonic() < deadline:
                time.sleep(0.005)
                self._read()
            return list(self._requests.values())

    def _read(self) -> None:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                event = json.loads(line)
                self._requests[event["auditID"]] = _request(event)
                if event["verb"] in ("create", "delete") and event["stage"] == "RequestReceived":
                    self._unfinished.add(event["auditID"])
                else:
                    self._unfinished.discard(event["auditID"])


def _request(event: dict[str, Any]) -> AuditedRequest:
    target, uri = event.get("objectRef", {}), event["requestURI"]
    return AuditedRequest(
        user=event["user"].get("username", ""),
        verb=event["verb"],
        resource=target.get("resource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        uri=uri,
        dry_run="dryRun" in parse_qs(uri.partition("?")[2]) or bool(event.get("requestObject", {}).get("dryRun")),
    )
