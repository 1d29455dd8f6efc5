"""The reading half of the OCI distribution API, for one repository."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, ValidationError
from requests.utils import parse_header_links

from gitops_agent.fetch.address import Address, Login, invalid
from gitops_agent.fetch.challenge import bearer_challenge
from gitops_agent.fetch.docker_config import REFRESH_TOKEN, login_for, users_login
from gitops_agent.fetch.http import Download, Http, Reply, check_digest, follow
from gitops_agent.fetch.job import Job
from gitops_agent.fetch.missing import not_found
from gitops_agent.fetch.oci_manifest import DIGEST, MANIFEST_TYPES, Descriptor, Manifest
from gitops_agent.model.errors import AgentError, Reason, TemporaryError
from gitops_agent.model.versions import newest_first
from gitops_agent.system.redaction import redact

_Document = TypeVar("_Document", bound=BaseModel)
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")
_ACCEPT = {"Accept": ", ".join(MANIFEST_TYPES)}
_MOST_PAGES = 10_000
_LONGEST_REASON = 300


class _Tags(BaseModel):
    tags: list[str] | None = None


class _Token(BaseModel):
    token: str | None = None
    access_token: str | None = None


class _Error(BaseModel):
    code: str
    message: str | None = None


class _Errors(BaseModel):
    errors: list[_Error]


class Registry:
    def __init__(self, job: Job, http: Http, remote: Address, *, insecure: bool, field: str) -> None:
        """`field` is the part of the spec that `remote` came from."""
        host, name = remote.host, remote.path.strip("/")
        if remote.scheme != "oci" or not _NAME.fullmatch(name):
            raise invalid(field, "must read oci://host/repository, in lower case and without a tag or digest")
        if host in ("docker.io", "index.docker.io"):
            host, name = "registry-1.docker.io", name if "/" in name else f"library/{name}"
        scheme = "http" if insecure else "https"
        self._api = follow(remote, f"{scheme}://{host}/v2/{name}/")
        self._job, self._http, self._name = job, http, name
        self._authorization = ""
        self.remote = remote
        self.scope = (self._api.url, remote.identity)

    def tags(self) -> list[str]:
        return self._job.once(("tags", self.scope), self._list_tags)

    def resolve(self, tag: str) -> str | None:
        """The digest of the tag's manifest, if there is such a tag."""
        return self._job.once(("tag", self.scope, tag), lambda: self._resolve(tag))

    def manifest(self, digest: str) -> Manifest:
        return self._job.once(("manifest", self.scope, digest), lambda: self._manifest(digest))

    def download(self, layer: Descriptor, file: IO[bytes]) -> None:
        reply = self._request(f"blobs/{layer.digest}", into=Download(file))
        if reply.status != 200:
            raise self._failure(reply, f"a layer of {self.remote}", "push the artifact again")
        check_digest(f"a layer of {self.remote}", layer.digest, reply.digest)
        file.seek(0)

    def blob(self, layer: Descriptor) -> bytes:
        """A small layer."""
        reply = self._request(f"blobs/{layer.digest}")
        if reply.status != 200:
            raise self._failure(reply, f"a layer of {self.remote}", "push it again")
        check_digest(f"a layer of {self.remote}", layer.digest, reply.digest)
        return reply.body

    def referrers(self, digest: str) -> Iterator[Descriptor]:
        """What is attached to a manifest. A registry without that API keeps the list under a tag."""
        for reply in self._pages(f"referrers/{digest}", "attachments"):
            if reply.status == 200:
                yield from self._read(reply, Manifest).manifests or []
        if index := self.resolve(digest.replace(":", "-")):
            yield from self.manifest(index).manifests or []

    def lacks(self, what: str) -> AgentError:
        try:
            return not_found(f"{self.remote} has no {what}", "tags", newest_first(self.tags()))
        except AgentError as error:
            if error.reason is Reason.REVISION_NOT_FOUND:
                return error
            return TemporaryError(Reason.REVISION_NOT_FOUND, f"{self.remote} has no {what}; check the URL")

    def _list_tags(self) -> list[str]:
        tags: list[str] = []
        for reply in self._pages("tags/list", "tags"):
            if reply.status == 404:
                message = f"{self.remote} does not exist; check its name, and that it was pushed"
                raise TemporaryError(Reason.REVISION_NOT_FOUND, message)
            tags += self._read(reply, _Tags).tags or []
        return tags

    def _pages(self, page: str, plural: str) -> Iterator[Reply]:
        seen: set[str] = set()
        size = 0
        while page not in seen and len(seen) < _MOST_PAGES:
            seen.add(page)
            reply = self._request(page)
            size += len(reply.body)
            self._job.limits.check("max_index_size", size, f"the list of {plural} of {self.remote}")
            yield reply
            links = parse_header_links(reply.headers.get("Link", ""))
            if not (following := [link["url"] for link in links if link.get("rel") == "next"]):
                return
            page = follow(reply.address, following[0]).url
        raise TemporaryError(Reason.FETCH_FAILED, f"the list of {plural} of {self.remote} never ends")

    def _resolve(self, tag: str) -> str | None:
        reply = self._request(f"manifests/{tag}", method="HEAD")
        if reply.status == 200 and re.fullmatch(DIGEST, digest := reply.headers.get("Docker-Content-Digest", "")):
            return digest
        if reply.status in (200, 403, 405, 412, 501):  # The header is optional, and only a body says why not.
            reply = self._request(f"manifests/{tag}")
        if reply.status == 404:
            return None
        self._read(reply, Manifest)
        return reply.digest

    def _manifest(self, digest: str) -> Manifest:
        reply = self._request(f"manifests/{digest}")
        if reply.status == 404:
            raise self.lacks(f"manifest {digest}")
        manifest = self._read(reply, Manifest)
        check_digest(f"the manifest of {self.remote}", digest, reply.digest)
        return manifest

    def _request(self, path: str, *, method: str = "GET", into: Download | None = None) -> Reply:
        address = follow(self._api, path)
        own = address.origin == self._api.origin

        def send() -> Reply:
            login = self._authorization if own else ""
            return self._http.request(address, _ACCEPT, method=method, authorization=login, into=into)

        reply = send()
        if reply.status != 401:
            return reply
        asked = bearer_challenge(reply.headers.get("WWW-Authenticate", ""))
        if own and reply.address.origin == self._api.origin:
            self._authorization = self._answer(asked, self._login(), self._api)
            return send() if self._authorization else reply
        # Only the registry itself may say where the login goes. One that it redirects to is asked anonymously.
        if token := self._answer(asked, None, reply.address):
            return self._http.request(reply.address, _ACCEPT, method=method, authorization=token, into=into)
        return reply

    def _answer(self, asked: dict[str, str], login: Login | None, asker: Address) -> str:
        if "realm" not in asked or (login and login.bearer):
            return login.header if login else ""
        # Behind a proxy or an alias, the token service knows the repository by another name.
        scopes = asked.get("scope", "").split() or [f"repository:{self._name}:pull"]
        service = {key: asked[key] for key in asked.keys() & {"service"}}
        realm = follow(asker, asked["realm"])
        if (asker.scheme, realm.scheme) == ("https", "http"):
            raise TemporaryError(Reason.FETCH_FAILED, f"{self.remote} gives tokens over plain HTTP, which is refused")
        if login and login.username == REFRESH_TOKEN:
            grant = {"grant_type": "refresh_token", "refresh_token": login.password, "client_id": "gitops-agent"}
            reply = self._http.request(realm, method="POST", form={"scope": " ".join(scopes)} | service | grant)
        else:
            query = urlencode({"scope": scopes} | service, doseq=True)
            realm = replace(realm, url=realm.url + ("&" if "?" in realm.url else "?") + query)
            reply = self._http.request(realm, authorization=login.header if login else "")
        answer = self._read(reply, _Token)
        token = answer.token or answer.access_token or ""
        return f"Bearer {token}" if re.fullmatch(r"[!-~]+", token) else ""

    def _login(self) -> Login | None:
        job, host = self._job, self.remote.host
        login = self.remote.login or login_for(job.credentials.registries, host, self._name)
        if login or not job.own_logins:
            return login
        return job.once(("docker", host, self._name), lambda: users_login(host, self._name, job.deadline.left()))

    def _failure(self, reply: Reply, subject: object, advice: str) -> AgentError:
        """With the registry's own reason, such as a quota or a policy, if it gave one."""
        error = reply.failure(subject, advice)
        try:
            said = _Errors.model_validate_json(reply.body).errors[0]
        except (ValidationError, IndexError):
            return error
        words = f"{said.code}: {said.message}" if said.message else said.code
        if token := self._authorization.partition(" ")[2]:
            words = words.replace(token, "***")
        words = "".join(c if c.isprintable() else " " for c in redact(words)[:_LONGEST_REASON])
        return TemporaryError(error.reason, f"{error.message}. The registry says {words}")

    def _read(self, reply: Reply, document: type[_Document]) -> _Document:
        if reply.status != 200:
            raise self._failure(reply, self.remote, "check the URL and spec.insecure")
        try:
            return document.model_validate_json(reply.body)
        except ValidationError:
            message = f"{reply.address} did not answer as an OCI registry does; check the URL"
            raise TemporaryError(Reason.FETCH_FAILED, message) from None
