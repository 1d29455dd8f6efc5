"""What the tests of adopting and leaving share."""

from tests.support.processes import eventually

_HOOK = """
apiVersion: batch/v1
kind: Job
metadata: {name: EVENT, annotations: {helm.sh/hook: EVENT}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: example.com/job:1}]}}}
"""
PASSWORD_CHART = {
    "Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}",
    "values.yaml": "{colour: red, extra: false}",
    "templates/random.yaml": """
apiVersion: v1
kind: Secret
metadata: {name: random}
stringData:
  password: {{ randAlphaNum 20 | quote }}
""",
    "templates/looked-up.yaml": """
{{ $old := lookup "v1" "Secret" .Release.Namespace "looked-up" }}
apiVersion: v1
kind: Secret
metadata: {name: looked-up}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old | quote }}
""",
    "templates/settings.yaml": """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  value: {{ .Values.colour }}
{{ if .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}
{{ end }}
""",
    "templates/db.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db}
      annotations:
        random: {{ include "db/templates/random.yaml" . | sha256sum | quote }}
        looked-up: {{ include "db/templates/looked-up.yaml" . | sha256sum | quote }}
        revision: {{ .Release.Revision | quote }}
    spec:
      containers: [{name: db, image: example.com/db:1, resources: {requests: {cpu: 1000m} } }]
""",
    "templates/install.yaml": _HOOK.replace("EVENT", "post-install"),
    "templates/upgrade.yaml": _HOOK.replace("EVENT", "pre-upgrade"),
    "templates/delete.yaml": _HOOK.replace("EVENT", "pre-delete"),
}


def running_pods(world):
    """The UIDs of the Deployments' pods and ReplicaSets, once every rollout is through."""

    def settled():
        return all(
            each["status"].get("observedGeneration") == each["metadata"]["generation"]
            and each["spec"]["replicas"] == each["status"].get("updatedReplicas") == each["status"].get("replicas")
            for each in world.list("Deployment")
        )

    eventually(settled)
    uids = {each["metadata"]["uid"] for each in (*world.list("Pod", "!job-name"), *world.list("ReplicaSet"))}
    assert len(uids) > 1
    return uids


def passwords(world):
    return [world.get(f"Secret/{name}")["data"] for name in ("random", "looked-up")]


def traces(world):
    """The objects that still say anything of the agent."""
    kinds = ("Deployment", "Service", "ConfigMap", "Secret", "Job", "Source")
    found = (each for kind in kinds for each in world.list(kind))
    return [f"{each['kind']}/{each['metadata']['name']}" for each in found if "gitops-agent" in str(each)]
