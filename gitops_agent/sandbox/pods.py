"""The status that the simulated node reports for a pod. No container ever runs."""

from enum import StrEnum
from typing import Any

from gitops_agent.sandbox.client import Json

OUTCOME = "sandbox.gitops-agent.dev/outcome"


class _State(StrEnum):
    """Of one container. The waiting ones are spelled like a kubelet's reasons."""

    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    NO_IMAGE = "ImagePullBackOff"
    CRASHING = "CrashLoopBackOff"
    MISCONFIGURED = "CreateContainerConfigError"
    NOT_STARTED = "PodInitializing"


_CHOICES = (_State.NO_IMAGE, _State.CRASHING, _State.FAILED, _State.RUNNING)
_MESSAGES = {
    _State.NO_IMAGE: 'Back-off pulling image "{image}"',
    _State.CRASHING: "back-off 10s restarting failed container={name}",
    _State.MISCONFIGURED: f"the annotation {OUTCOME} must be one of {', '.join(_CHOICES)}",
    _State.NOT_STARTED: "waiting for the init containers",
}


def next_status(pod: Json, now: str) -> Json | None:
    """The status to report, or None when the present one stands."""
    current = pod.get("status", {})
    if current.get("phase") in ("Succeeded", "Failed"):
        return None
    init, main = pod["spec"].get("initContainers", []), pod["spec"]["containers"]
    init_states: list[_State] = []
    initialized = True
    for container in init:
        init_states.append(_init_state(pod, container) if initialized else _State.NOT_STARTED)
        initialized = init_states[-1] in (_State.COMPLETED, _State.RUNNING)
    states = [_state(pod, container) if initialized else _State.NOT_STARTED for container in main]
    ready = all(state is _State.RUNNING for state in states)
    phase = _phase({*states} if initialized else {*init_states})
    if phase in ("Succeeded", "Failed"):  # Sidecars stop with the pod.
        init_states = [_State.COMPLETED if state is _State.RUNNING else state for state in init_states]
    reason = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
    status = {
        "phase": phase,
        "startTime": current.get("startTime") or now,
        "conditions": [
            _condition(current, "Initialized", initialized, "ContainersNotInitialized", now),
            _condition(current, "ContainersReady", ready, reason, now),
            _condition(current, "Ready", ready, reason, now),
        ],
        "initContainerStatuses": [
            _container(container, state, now) | {"ready": state in (_State.COMPLETED, _State.RUNNING)}
            for container, state in zip(init, init_states, strict=True)
        ],
        "containerStatuses": [_container(container, state, now) for container, state in zip(main, states, strict=True)],
    }
    return None if _gist(status) == _gist(current) else status


def _broken(container: Json) -> bool:
    return str(container.get("image", "")).partition("@")[0].endswith(":broken")


def _restarts(pod: Json) -> bool:
    return bool(pod["spec"].get("restartPolicy", "Always") == "Always")


def _chosen(pod: Json) -> str | None:
    return pod["metadata"].get("annotations", {}).get(OUTCOME) or None


def _init_state(pod: Json, container: Json) -> _State:
    if _broken(container) and not _chosen(pod) and not pod["metadata"].get("deletionTimestamp"):
        return _State.NO_IMAGE if _restarts(pod) else _State.FAILED
    return _State.RUNNING if container.get("restartPolicy") == "Always" else _State.COMPLETED


def _state(pod: Json, container: Json) -> _State:
    chosen = _chosen(pod)
    if pod["metadata"].get("deletionTimestamp"):
        return _State.COMPLETED if _restarts(pod) else _State.FAILED
    if chosen == _State.FAILED and _restarts(pod) and pod["metadata"].get("ownerReferences"):
        return _State.CRASHING  # As on a real node. A ReplicaSet would replace failed pods without pause.
    if chosen:
        return _State(chosen) if chosen in _CHOICES else _State.MISCONFIGURED
    if _restarts(pod):
        return _State.NO_IMAGE if _broken(container) else _State.RUNNING
    return _State.FAILED if _broken(container) else _State.COMPLETED


def _phase(states: set[_State]) -> str:
    if _State.FAILED in states:
        return "Failed"
    if states & {_State.NO_IMAGE, _State.MISCONFIGURED}:
        return "Pending"
    return "Succeeded" if states == {_State.COMPLETED} else "Running"


def _condition(current: Json, kind: str, holds: bool, reason: str, now: str) -> Json:
    before = {(c["type"], c["status"]): c.get("lastTransitionTime") for c in current.get("conditions", [])}
    since = before.get((kind, str(holds))) or now
    return {"type": kind, "status": str(holds), "reason": None if holds else reason, "lastTransitionTime": since}


def _container(container: Json, state: _State, now: str) -> Json:
    def ended(code: int) -> Json:
        reason = "Error" if code else "Completed"
        return {"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}}

    if state is _State.RUNNING:
        shown: Json = {"running": {"startedAt": now}}
    elif state in _MESSAGES:
        shown = {"waiting": {"reason": state.value, "message": _MESSAGES[state].format_map(container)}}
    else:
        shown = ended(int(state is _State.FAILED))
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": state is _State.RUNNING,
        "started": state is _State.RUNNING,
        "restartCount": int(state is _State.CRASHING),
        "state": shown,
        "lastState": ended(1) if state is _State.CRASHING else {},
    }


def _gist(status: Json) -> list[Any]:
    """A status without its times."""
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    states = [(c["image"], kind, detail.get("reason")) for c in containers for kind, detail in c["state"].items()]
    return [status.get("phase"), states]
