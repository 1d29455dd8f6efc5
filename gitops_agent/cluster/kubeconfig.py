"""Finds the cluster and the credentials as kubectl does."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from gitops_agent.model.errors import AgentError, PermanentError, Reason, UsageError
from gitops_agent.model.objects import Obj, dig
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.system.redaction import conceal

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PERSONA = {
    "as": "Impersonate-User",
    "as-uid": "Impersonate-Uid",
    "as-groups": "Impersonate-Group",
    "as-user-extra": "Impersonate-Extra-",
}
_SELF_CONTAINED = {
    "cluster": (
        "server",
        "certificate-authority-data",
        "insecure-skip-tls-verify",
        "tls-server-name",
        "proxy-url",
        "disable-compression",
        "extensions",
    ),
    "user": ("token", "client-certificate-data", "client-key-data", "username", "password", "extensions"),
}


@dataclass(frozen=True)
class Login:
    configuration: Any
    """The `kubernetes` library's, which refreshes the credentials."""
    namespace: str
    token_file: Path | None = None
    persona: Obj = field(default_factory=dict)
    """Whom the kubeconfig's user acts as, under the kubeconfig's own keys. The library ignores those."""
    reload: Callable[[], "Login"] | None = None

    def renewed(self) -> "Login":
        """After a 401. The library runs a credential plugin again only at an expiry time that the plugin gave."""
        with contextlib.suppress(AgentError):
            if self.reload and (fresh := self.reload().configuration).host == self.configuration.host:
                return replace(self, configuration=fresh)
        return self

    def impersonation(self) -> Iterator[tuple[str, str]]:
        for key, header in _PERSONA.items():
            given = self.persona.get(key) or []
            named = given.items() if isinstance(given, dict) else [("", given)]
            for name, values in named:
                for value in values if isinstance(values, list) else [values]:
                    yield header + quote(str(name), safe=""), str(value).encode().decode("latin-1")

    def authorization(self) -> dict[str, str]:
        # The library reads a kubeconfig's token file once, and a pod's only now and then.
        with contextlib.suppress(OSError):
            if self.token_file and (token := self.token_file.read_text().strip()):
                return {"authorization": f"Bearer {token}"}
        return {
            each["key"]: each["value"].strip() for each in self.configuration.auth_settings().values() if each["value"]
        }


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
    return _direct_to_loopback(login)


def untrusted_login(content: bytes, name: str) -> Login:
    """For a kubeconfig that a tenant wrote, which must not make the agent run a program or read its own files."""
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    try:
        (document,) = load_documents(content, name)
        config = document.value
        for part, allowed in _SELF_CONTAINED.items():
            for entry in config.get(f"{part}s") or []:
                if unsafe := sorted(key for key, value in (entry[part] or {}).items() if value and key not in allowed):
                    message = f"{name} has {', '.join(unsafe)}; it must hold its token or certificates itself"
                    raise PermanentError(Reason.UNSAFE_CONTENT, message)
        configuration = Configuration()
        context = config.get("current-context") or config["contexts"][0]["name"]
        load_kube_config_from_dict(config, context, configuration, persist_config=False)
    except AgentError:
        raise
    except Exception:  # The library raises whatever a malformed file happens to cause, and may quote it.
        raise PermanentError(Reason.INVALID_SOURCE, f"{name} is not a valid kubeconfig") from None
    conceal(*(value.partition(" ")[2] for value in configuration.api_key.values()))
    return _direct_to_loopback(Login(configuration, "default"))


def _direct_to_loopback(login: Login) -> Login:
    from urllib.request import getproxies

    host = urlsplit(login.configuration.host).hostname or ""
    if login.configuration.proxy not in (None, *getproxies().values()):
        login.configuration.no_proxy = ""  # A kubeconfig's proxy-url has no exceptions.
    elif host in ("localhost", "::1") or host.startswith("127."):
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
    user = dig(contexts[context], "context", "user")
    users = ((path, each) for path, config in configs.items() for each in config.get("users") or [])
    path, entry = next(((path, each) for path, each in users if each["name"] == user), (Path(), {}))
    token_file = dig(entry, "user", "tokenFile")
    return Login(
        configuration,
        dig(contexts[context], "context", "namespace") or "default",
        token_file and path.parent / token_file,
        {key: value for key in _PERSONA if (value := dig(entry, "user", key))},
        (lambda: _from_files(files, context)) if dig(entry, "user", "exec") else None,
    )


def _from_account() -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, load_incluster_config

    configuration = Configuration()
    try:
        load_incluster_config(configuration)
        return Login(configuration, (_ACCOUNT / "namespace").read_text().strip(), _ACCOUNT / "token")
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
