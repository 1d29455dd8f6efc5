"""Takes out of an object what the API server, kubectl and the other tool wrote on it."""

import re

from gitops_agent.model.objects import Obj, dig

_BOOKKEEPING = re.compile(
    r"(kustomize|helm)\.toolkit\.fluxcd\.io/(name|namespace|checksum)|reconcile\.fluxcd\.io/.*"
    r"|argocd\.argoproj\.io/(instance|tracking-id|installation-id|refresh|hydrate)|notified\.notifications\.argoproj\.io"
    r"|kubectl\.kubernetes\.io/last-applied-configuration|meta\.helm\.sh/.*"
)
# In a file, the user wrote these.
_OWNERS = ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by")


def tidy(obj: Obj) -> Obj:
    """Finalizers stay: Argo CD's says whether deleting an Application deletes its objects."""
    meta = {key: obj["metadata"][key] for key in ("name", "namespace", "finalizers") if key in obj["metadata"]}
    owners = _OWNERS if "uid" in obj["metadata"] else ()
    for part in ("labels", "annotations"):
        marks = dig(obj, "metadata", part)
        if isinstance(marks, dict):
            marks = {
                key: value for key, value in sorted(marks.items()) if not (_BOOKKEEPING.fullmatch(key) or key in owners)
            }
        meta |= {part: marks} if marks else {}
    return {key: value for key, value in obj.items() if key not in ("status", "operation")} | {"metadata": meta}
