"""Finds the cluster and the credentials as kubectl does."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gitops_agent.model.errors import AgentError, UsageError
from gitops_agent.model.objects import dig
from gitops_agent.model.yaml_reader import load_documents

_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Login:
    configuration: Any
    """The `kubernetes` library's, which refreshes the credentials."""
    namespace: str


def load_login(kubeconfig: str | None, context: str | None) -> Login:
    named = kubeconfig or os.environ.get("KUBECONFIG")
    candidates = [Path(name).expanduser() for name in (named or "~/.kube/config").split(os.pathsep) if name]
    files = [path for path in candidates if path.exists()]
    if files:
        login = _from_files(files, context)
    elif not kubeconfig and not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
        login = _from_account()
    else:
        raise UsageError(
            f"no cluster to talk to: {' and '.join(map(str, candidates))} does not exist. "
            "Name a kubeconfig with --kubeconfig or KUBECONFIG, or try things out with `agent sandbox`"
        )
    host = urlsplit(login.configuration.host).hostname or ""
    if host in ("localhost", "::1") or host.startswith("127."):
        login.configuration.no_proxy = host  # Go never sends loopback through a proxy, and users count on that.
    return login


def _from_files(files: list[Path], context: str | None) -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config

    where = os.pathsep.join(map(str, files))
    configs = {path: config for path in files if (config := _read(path))}
    # The library takes the last file's current context and kubectl the first's: that could be another cluster.
    context = context or next(filter(None, (config.get("current-context") for config in configs.values())), None)
    contexts = {dig(each, "name"): each for c in reversed(configs.values()) for each in c.get("contexts") or []}
    if context not in contexts:
        problem = f"has no context {context}" if context else "has no current context"
        raise UsageError(
            f"{where} {problem}; choose one with --context: {', '.join(map(str, contexts)) or 'it has none'}"
        )
    configuration = Configuration()
    complaints = _Complaints()
    logging.getLogger().addHandler(complaints)
    try:
        load_kube_config(os.pathsep.join(map(str, configs)), context, configuration)
    except Exception as error:  # The library raises whatever a malformed file happens to cause.
        reason = str(error) if type(error).__name__ == "ConfigException" else "it is not a valid kubeconfig"
        raise UsageError(f"cannot use {where}: {reason}") from None
    finally:
        logging.getLogger().removeHandler(complaints)
    if complaints.last:
        raise UsageError(f"cannot get credentials for context {context}: {complaints.last}")
    return Login(configuration, dig(contexts[context], "context", "namespace") or "default")


def _from_account() -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, load_incluster_config

    configuration = Configuration()
    try:
        load_incluster_config(configuration)
        return Login(configuration, _ACCOUNT_NAMESPACE.read_text().strip())
    except (ConfigException, OSError) as error:
        raise UsageError(f"there is no kubeconfig, and the pod's service account cannot be used: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        documents = load_documents(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except AgentError as error:
        raise UsageError(error.message) from None
    config = documents[0].value if documents else {}
    if not isinstance(config, dict) or not isinstance(config.get("contexts") or [], list):
        raise UsageError(f"{path} is not a kubeconfig")
    return config


class _Complaints(logging.Handler):
    """The library logs a credential plugin's failure, and carries on without credentials."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self.last = record.getMessage()
