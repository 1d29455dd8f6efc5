import pytest

from gitops_agent.sandbox.pods import OUTCOME, next_status

NOW, LATER = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"


def pod(restart="Always", image="app:1", init="init:1", outcome="", **metadata):
    return {
        "metadata": {"annotations": {OUTCOME: outcome}, **metadata},
        "spec": {
            "restartPolicy": restart,
            "initContainers": [{"name": "init", "image": init}],
            "containers": [{"name": "app", "image": image}],
        },
    }


@pytest.mark.parametrize(
    ("given", "phase", "reason"),
    [
        (pod(), "Running", None),
        (pod("Never"), "Succeeded", "Completed"),
        (pod(image="app:broken"), "Pending", "ImagePullBackOff"),
        (pod(image="app:broken@sha256:00"), "Pending", "ImagePullBackOff"),
        (pod(image="broken:5000/broken:unbroken"), "Running", None),
        (pod("OnFailure", image="app:broken"), "Failed", "Error"),
        (pod(init="init:broken"), "Pending", "PodInitializing"),
        (pod("Never", init="init:broken"), "Failed", "PodInitializing"),
        (pod("Never", outcome="Running"), "Running", None),
        (pod("Never", outcome="ImagePullBackOff"), "Pending", "ImagePullBackOff"),
        (pod(outcome="Failed"), "Failed", "Error"),
        (pod(outcome="Failed", ownerReferences=[{"kind": "ReplicaSet"}]), "Running", "CrashLoopBackOff"),
        (pod(outcome="Typo"), "Pending", "CreateContainerConfigError"),
        (pod("Never", outcome="Running", deletionTimestamp=NOW), "Failed", "Error"),
    ],
)
def test_a_pod_gets_its_status_once(given, phase, reason):
    status = next_status(given, NOW)
    [state] = status["containerStatuses"][0]["state"].values()
    assert (status["phase"], state.get("reason")) == (phase, reason)
    assert next_status(given | {"status": status}, LATER) is None
