"""What every side is given to apply."""

from typing import Any

Json = dict[str, Any]
Files = dict[str, list[Json]]

APPS = 250
UNITS = 100
TEAMS = 10
COLLECTIONS = {
    "Namespace": "/api/v1/namespaces",
    "ServiceAccount": "/api/v1/serviceaccounts",
    "ConfigMap": "/api/v1/configmaps",
    "Service": "/api/v1/services",
    "Deployment": "/apis/apps/v1/deployments",
}
# The server respells these, so a side that compares text would rewrite each Deployment for ever.
_RESPELLED = {"0.1": "100m", "1024Mi": "1Gi"}


def manifest(api: str, kind: str, name: str, namespace: str = "", **body: Any) -> Json:
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **place}, **body}


def team(number: int) -> str:
    return f"team-{number % TEAMS}"


def app(number: int, namespace: str, value: str = "first") -> list[Json]:
    name = f"app-{number}"
    container = {
        "name": "app",
        "image": "example.com/app:1",
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "0.1", "memory": "1024Mi"}},
    }
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    rollout = {"selector": {"matchLabels": {"app": name}}, "template": pod}
    return [
        manifest("v1", "ServiceAccount", name, namespace),
        manifest("v1", "ConfigMap", name, namespace, data={"value": value}),
        manifest("v1", "Service", name, namespace, spec={"selector": {"app": name}, "ports": [{"port": 80}]}),
        manifest("apps/v1", "Deployment", name, namespace, spec=rollout),
    ]


def big(apps: int = APPS) -> Files:
    """One folder of plain files. The Namespaces' file sorts first, because kubectl applies in that order."""
    files = {"big/0-namespaces.yaml": [manifest("v1", "Namespace", team(number)) for number in range(TEAMS)]}
    return files | {f"big/app-{number}.yaml": app(number, team(number)) for number in range(apps)}


def many(units: int = UNITS) -> Files:
    """A folder with a kustomization for each app."""
    files: Files = {}
    for number in range(units):
        files[f"many/{number}/kustomization.yaml"] = [{"resources": ["app.yaml"]}]
        files[f"many/{number}/app.yaml"] = app(number, "default")
    return files


def unrelated(count: int = 10_000) -> list[Json]:
    """Other people's objects, of big's kinds and in its namespaces, where they are hardest to pass over."""
    kinds = ("ConfigMap", "ServiceAccount")
    return [manifest("v1", kinds[number % 2], f"other-{number}", team(number // 2)) for number in range(count)]


def objects(files: Files) -> list[Json]:
    return [document for documents in files.values() for document in documents if "kind" in document]


def holds(live: Any, wanted: Any) -> bool:
    """Whether a live value has all that was asked for."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(holds(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(holds, live, wanted))
    return bool(live == _RESPELLED.get(wanted, wanted))
