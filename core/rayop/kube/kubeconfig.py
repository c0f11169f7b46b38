"""Reads and merges kubeconfig files by kubectl's rules, and picks one context.

No error quotes a file's text, which may hold a token."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from rayop.kube.errors import NoCluster
from rayop.kube.kinds import Obj

SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
"""Each list of a file, and the key under which its entries have their body."""


def _from_files_folder(path: str, info: ValidationInfo) -> str:
    return os.path.join(info.context, path) if path and info.context else path


def _command(command: str, info: ValidationInfo) -> str:
    """A bare name is looked up on PATH."""
    return _from_files_folder(command, info) if os.sep in command else command


FileName = Annotated[str, AfterValidator(_from_files_folder)]


class Entry(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
        coerce_numbers_to_str=True,
        frozen=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class Cluster(Entry):
    server: str = Field(pattern="^https?://")
    certificate_authority: FileName = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Obj] = []


class Variable(Entry):
    name: str
    value: str = ""


class ExecConfig(Entry):
    command: Annotated[str, AfterValidator(_command)]
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = Field("", alias="interactiveMode")


class AuthProvider(Entry):
    name: str
    config: Obj = {}


class User(Entry):
    token: str = ""
    token_file: FileName = Field("", alias="tokenFile")
    client_certificate: FileName = ""
    client_certificate_data: str = ""
    client_key: FileName = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.as_user and (self.as_uid or self.as_groups or self.as_user_extra):
            raise ValueError("as-uid, as-groups and as-user-extra need `as`")
        if (self.token or self.token_file) and (self.username or self.password):
            raise ValueError("it has both a token and a username or password: keep one")
        if (self.client_certificate or self.client_certificate_data) and not (self.client_key or self.client_key_data):
            raise ValueError("client-certificate needs client-key")
        return self


class ContextEntry(Entry):
    cluster: str
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True, repr=False)
class Context:
    name: str
    cluster: Cluster
    user_name: str
    user: User
    namespace: str


E = TypeVar("E", bound=Entry)


class Kubeconfig:
    """Of several files, the first to set `current-context` or to have an entry of some name wins."""

    def __init__(self, files: Sequence[Path]) -> None:
        """A file that does not exist is skipped. Raises NoCluster."""
        self.current_context = ""
        self._entries: dict[tuple[str, str], tuple[Path, Any]] = {}
        for file in files:
            document = _read(file)
            self.current_context = self.current_context or str(document.get("current-context") or "")
            for section, key in SECTIONS.items():
                entries = document.get(section) or []
                if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                    raise NoCluster(f"cannot use the kubeconfig {file}: {section} must be a list of named entries")
                for entry in entries:
                    self._entries.setdefault((key, str(entry.get("name"))), (file, entry.get(key) or {}))

    def context(self, name: str) -> Context:
        """Raises NoCluster."""
        context = self._entry(ContextEntry, "context", name)
        cluster = self._entry(Cluster, "cluster", context.cluster)
        # `kubectl proxy` needs no user, and contexts for it often name one that no file has.
        needs_user = context.user and cluster.server.startswith("https:")
        has_user = ("user", context.user) in self._entries
        user = self._entry(User, "user", context.user) if needs_user or has_user else User()
        return Context(name, cluster, context.user, user, context.namespace or "default")

    def _entry(self, model: type[E], key: str, name: str) -> E:
        if (key, name) not in self._entries:
            raise NoCluster(f"the kubeconfig has no {key} {name!r}: see `kubectl config get-{key}s`")
        file, body = self._entries[key, name]
        try:
            return model.model_validate(body, context=str(file.parent))
        except ValidationError as error:
            first = error.errors()[0]
            field = "".join(f", {step}" for step in first["loc"])
            raise NoCluster(f"cannot use the kubeconfig {file}: {key} {name!r}{field}: {first['msg']}") from None


def _read(file: Path) -> Obj:
    try:
        document = yaml.safe_load(file.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise NoCluster(f"cannot read the kubeconfig {file}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise NoCluster(f"cannot use the kubeconfig {file}: it is not YAML{where}") from None
    if document is not None and not isinstance(document, dict):
        raise NoCluster(f"cannot use the kubeconfig {file}: it is not a mapping with clusters, users and contexts")
    return document or {}
