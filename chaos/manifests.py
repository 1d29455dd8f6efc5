"""The Sources, and the files that a state puts in each one's folder."""

import json
from dataclasses import dataclass

from chaos.model import (
    CHARTS,
    CHILDREN,
    COMMITTED_CANARY,
    KUSTOMIZED,
    NAMESPACE,
    PLAIN,
    PRIVATE_CANARY,
    Item,
    Json,
    State,
)

_CONTAINERS = [{"name": "main", "image": "example.invalid/app:1"}]
_RELEASE = "{{ .Values.release }} {{ .Values.given | toString | sha256sum | trunc 8 }}"
_PASSWORD = """\
{{- $password := print CANARY (randAlphaNum 16) | b64enc }}
{{- if .Values.lookup }}{{ with lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-password") }}
{{- $password = .data.password }}{{ end }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-password
  annotations: {release: "{{ .Values.release }}"}
data: {password: {{ $password }}, given: "{{ .Values.given | default "" | b64enc }}"}
""".replace("CANARY", f'"{PRIVATE_CANARY[:3]}" "{PRIVATE_CANARY[3:]}"')  # In halves: the template is no secret.


@dataclass(frozen=True)
class Addresses:
    files: str
    registry: str


def source(name: str, folder: str, at: Addresses) -> Json:
    git = {"git": {"url": f"http://{at.files}/config.git"}, "path": folder, "secretRef": {"name": "login"}}
    origins: dict[str, Json] = {
        "helm-index": {"helmRepo": {"url": f"http://{at.files}/charts", "chart": folder}},
        "helm-oci": {"helmRepo": {"url": f"oci://{at.registry}/charts", "chart": folder}, "insecure": True},
        "oci": {"oci": {"url": f"oci://{at.registry}/oci", "semver": "1.x"}, "insecure": True},
    }
    given = {"kind": "Secret", "name": "variables", "key": "TOKEN", "targetPath": "given"}
    extras: dict[str, Json] = {
        "dependent": {"dependsOn": [{"name": PLAIN[0]}]},
        "guarded": {"rollback": True},
        "chart-lookup": {"helm": {"valuesFrom": [given | {"name": "values"}]}},
    }
    spec = origins.get(folder, git) | extras.get(folder, {}) | {"interval": "2s", "timeout": "40s"}
    spec["notify"] = [{"type": kind, "secretRef": {"name": "receiver"}} for kind in ("Webhook", "Slack")]
    if folder in PLAIN:
        spec["substitute"] = {"from": [{"kind": "Secret", "name": "variables"}]}
    return manifest("gitops-agent.dev/v1", "Source", name, spec=spec)


def manifest(version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, **fields}


def files(state: State, folder: str, release: int, at: Addresses) -> dict[str, str]:
    """`release` is the last step that changed the folder."""
    objects = {name: _item(name, item) for name, item in state.of(folder).items()}
    if folder == "parent":
        objects |= {child: source(state.sources[child], child, at) for child in CHILDREN}
    if folder in PLAIN:
        objects["substituted"] = manifest("v1", "Secret", f"{folder}-substituted", stringData={"value": "${TOKEN}"})
    if folder == "guarded" and folder in state.broken:
        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.invalid/app:broken"}]}
        objects["failing"] = manifest("v1", "Pod", "failing", spec=pod)
    texts = {f"{name}.yaml": json.dumps(obj) for name, obj in objects.items()}
    if folder != "guarded" and folder in state.broken:
        texts["typo.yaml"] = f"apiVersion: v1\nkind: Secret\nstringData:\n  password: {COMMITTED_CANARY}0123456: [\n"
    if folder in KUSTOMIZED:
        texts["kustomization.yaml"] = json.dumps({"resources": sorted(texts), "commonAnnotations": {"by": folder}})
    return _chart(folder, release, texts) if folder in CHARTS else texts


def _item(name: str, item: Item) -> Json:
    if item.kind != "Deployment":
        field = "stringData" if item.kind == "Secret" else "data"
        return manifest("v1", item.kind, name, **{field: {"value": item.value}})
    pod = {"metadata": {"labels": {"app": name}, "annotations": {"value": item.value}}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod | {"spec": {"containers": _CONTAINERS}}}
    return manifest("apps/v1", "Deployment", name, spec=spec | {"revisionHistoryLimit": 1})


def _chart(name: str, release: int, templates: dict[str, str]) -> dict[str, str]:
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": _CONTAINERS}}}
    hook = manifest("batch/v1", "Job", f"{name}-hook", spec=job)
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade", "release": _RELEASE}
    templates = templates | {"hook.yaml": json.dumps(hook), "password.yaml": _PASSWORD}
    return {
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": f"1.0.{release}"}),
        "values.yaml": json.dumps({"release": f"r{release}", "lookup": name == "chart-lookup"}),
        **{f"templates/{file}": text for file, text in templates.items()},
    }
