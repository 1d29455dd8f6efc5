"""Small manifests for tests. None names a namespace, so each lands in its Source's."""


def obj(kind, name, api="v1", *, namespace=None, labels=None, annotations=None, markers=None, **body):
    annotations = (annotations or {}) | {f"gitops-agent.dev/{key}": value for key, value in (markers or {}).items()}
    meta = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api, "kind": kind, "metadata": {key: value for key, value in meta.items() if value}, **body}


def config_map(name, value="1", **more):
    return obj("ConfigMap", name, **{"data": {"value": value}, **more})


def secret(name, **values):
    return obj("Secret", name, stringData=values)


def namespace(name, **more):
    return obj("Namespace", name, **more)


def service(name, **spec):
    return obj("Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}], **spec})


def pod_template(name, image="example.com/app:1", restart="Always", annotations=None, **container):
    meta = {"labels": {"app": name}, **({"annotations": annotations} if annotations else {})}
    return {
        "metadata": meta,
        "spec": {"restartPolicy": restart, "containers": [{"name": "app", "image": image, **container}]},
    }


def deployment(name, image="example.com/app:1", *, kind="Deployment", container=None, spec=None, **more):
    template = pod_template(name, image, **(container or {}))
    body = {"selector": {"matchLabels": {"app": name}}, "template": template, **(spec or {})}
    return obj(kind, name, "apps/v1", spec=body, **more)


def job(name, image="example.com/job:1", *, running=False, spec=None, **more):
    outcome = {"sandbox.gitops-agent.dev/outcome": "Running"} if running else None
    body = {"backoffLimit": 0, "template": pod_template(name, image, "Never", outcome), **(spec or {})}
    return obj("Job", name, "batch/v1", spec=body, **more)


def claim(name, **spec):
    size = {"requests": {"storage": "1Gi"}}
    return obj("PersistentVolumeClaim", name, spec={"accessModes": ["ReadWriteOnce"], "resources": size, **spec})


def crd(group, kind="Widget", *, scope="Namespaced", versions=("v1",), spec_schema=None, **more):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {
        "openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema or anything, "status": anything}}
    }
    served = [
        {
            "name": name,
            "served": True,
            "storage": name == versions[-1],
            "schema": schema,
            "subresources": {"status": {}},
        }
        for name in versions
    ]
    plural = f"{kind.lower()}s"
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
    return obj("CustomResourceDefinition", f"{plural}.{group}", "apiextensions.k8s.io/v1", spec=spec, **more)


def widget(group, name, kind="Widget", version="v1", **more):
    return obj(kind, name, f"{group}/{version}", **{"spec": {"size": 1}, **more})


def rbac(kind, name, **more):
    return obj(kind, name, "rbac.authorization.k8s.io/v1", **more)


def binding(name, role, account, account_namespace, kind="Role"):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": account_namespace}]
    return rbac(f"{kind}Binding", name, roleRef=reference, subjects=subjects)


def rule(resources, verbs=("*",), groups=("*",)):
    return {"apiGroups": list(groups), "resources": list(resources), "verbs": list(verbs)}
