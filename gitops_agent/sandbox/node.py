"""A stand-in for the scheduler and a kubelet, so that the real controllers have pods that get somewhere.

It gives neither the node nor its pods an address, so the API server has nothing to dial.
"""

import json
import platform
import queue
import threading
import time
from collections.abc import Callable

from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.sandbox.client import Client, Json
from gitops_agent.sandbox.pods import next_status

_NAME = "sandbox"
_RETRY_SECONDS = 1
# The pod is gone, or has changed, and then the watch brings it again.
_OUTDATED = (404, 409)


class Node:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._pods: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._failure: Exception | None = None

    def start(self) -> None:
        version = json.loads(self._client.get("/version") or "{}").get("gitVersion", "")
        status, answer = self._client.call("POST", "/api/v1/nodes", _node(version))
        if status != 201:
            message = f"cannot register the simulated node: {answer.decode(errors='replace')}"
            raise TemporaryError(Reason.CLUSTER_ERROR, message)
        for loop in (self._watch, self._work):
            threading.Thread(target=self._guarded, args=(loop,), name="sandbox-node", daemon=True).start()

    def stop(self) -> None:
        """The watch ends when the API server does."""
        self._stopped.set()
        self._pods.put(None)

    def check(self) -> None:
        if self._failure:
            raise TemporaryError(Reason.INTERNAL_ERROR, f"the simulated node stopped: {self._failure!r}")

    def _guarded(self, loop: Callable[[], None]) -> None:
        try:
            loop()
        except Exception as error:
            self._failure = error
            raise

    def _watch(self) -> None:
        while not self._stopped.is_set():
            for pod in self._client.watch("/api/v1/pods"):
                self._pods.put(pod)
            self._stopped.wait(_RETRY_SECONDS)

    def _work(self) -> None:
        while (pod := self._pods.get()) and not self._stopped.is_set():
            if not (step := _next_step(pod)):
                continue
            status, _ = self._client.call(*step)
            if not 200 <= status < 300 and status not in _OUTDATED:
                retry = threading.Timer(_RETRY_SECONDS, self._pods.put, [pod])
                retry.daemon = True
                retry.start()
        self._client.close()


def _next_step(pod: Json) -> tuple[str, str, Json] | None:
    """One write at a time: each comes back through the watch, and leads to the next."""
    metadata, spec = pod["metadata"], pod["spec"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    this_version = {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}
    if not spec.get("nodeName"):
        if spec.get("schedulingGates") or metadata.get("deletionTimestamp"):
            return None
        binding = {"metadata": {"name": metadata["name"], **this_version}, "target": {"kind": "Node", "name": _NAME}}
        return "POST", f"{path}/binding", binding
    if status := next_status(pod, _now()):
        return "PATCH", f"{path}/status", {"metadata": this_version, "status": status}
    if metadata.get("deletionGracePeriodSeconds"):
        return "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": this_version}
    return None


def _node(version: str) -> Json:
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    labels = {"kubernetes.io/hostname": _NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture}
    room = {"cpu": "1000", "memory": "1000Gi", "pods": "10000"}
    ready = {"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": _now()}
    return {
        "metadata": {"name": _NAME, "labels": labels},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [ready],
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": architecture},
        },
    }


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
