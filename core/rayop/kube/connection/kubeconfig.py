"""Picks a context from kubeconfig files, and has the `kubernetes` package log in with it.

No error quotes a file's text, which may hold a token."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import yaml

from rayop.kube.errors import NoCluster
from rayop.kube.kinds import Obj, dig

PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
CREDENTIAL_FIELDS = {"token", "tokenFile", "exec", "auth-provider", "username", "client-certificate"}
KEYS_DIR = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
"""Where keys lie while they are loaded: off the disk, and writable in a container whose root is not."""

Headers = list[tuple[str, str]]


@dataclass(frozen=True, repr=False)
class Context:
    name: str
    namespace: str
    cluster: Obj
    user_name: str
    user: Obj


@dataclass(frozen=True, repr=False)
class Login:
    """How to reach a server, and as whom."""

    server: str
    namespace: str
    headers: Headers = field(default_factory=list)
    ca: bytes = b""
    certificate: bytes = b""
    """The client's, followed by its key."""
    verify: bool = True
    server_name: str | None = None
    proxy_url: str = ""
    expires: float | None = None


def read_context(files: Sequence[Path], name: str | None) -> Context | None:
    """The named context, or else the current one, if there is one. Raises NoCluster.

    As with kubectl, the first file to say a thing wins. The package's own merging would take the last file's
    `current-context`, refuses empty and UTF-16 files, and quotes tokens in its errors."""
    entries: dict[tuple[str, str], Obj] = {}
    for file in files:
        with _errors_of(file):
            document = (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
            name = name or document.get("current-context")
            for key in ("cluster", "user", "context"):
                for entry in document.get(f"{key}s") or []:
                    entries.setdefault((key, str(entry.get("name"))), _resolved(entry.get(key) or {}, file.parent))

    def find(key: str, name: object) -> Obj:
        if (key, str(name)) not in entries:
            raise NoCluster(f"the kubeconfig has no {key} {name!r}: see `kubectl config get-{key}s`")
        return entries[key, str(name)]

    if not name:
        return None
    context = find("context", name)
    cluster, user_name = find("cluster", context.get("cluster")), str(context.get("user", ""))
    # `kubectl proxy` needs no user, and contexts for it often name one that no file has.
    user = find("user", user_name) if user_name and _is_https(cluster) else entries.get(("user", user_name), {})
    return Context(str(name), str(context.get("namespace", "default")), cluster, user_name, user)


@contextlib.contextmanager
def _errors_of(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoCluster(f"cannot read the kubeconfig {file}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise NoCluster(f"cannot use the kubeconfig {file}: it is not YAML{where}") from None
    except (AttributeError, TypeError):
        raise NoCluster(f"the kubeconfig {file} is not a mapping with lists of clusters, users and contexts") from None


def _resolved(entry: Obj, folder: Path) -> Obj:
    """Without its empty fields, and with paths from its own file's folder. The package would use the cluster's."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / entry[key]) for key in PATH_FIELDS if key in entry}
    if os.sep in entry.get("exec", {}).get("command", ""):  # a bare name is looked up on PATH
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry


def _is_https(cluster: Obj) -> bool:
    return str(cluster.get("server")).startswith("https:")


def log_in(context: Context) -> Login:
    """Blocks for as long as an exec plugin runs, which may be waiting for its user. Raises NoCluster."""
    from kubernetes.client import Configuration  # the import takes 18 MB, which a pod is spared
    from kubernetes.config.config_exception import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    cluster, user, found = context.cluster, _as_kubectl_takes_it(context), Configuration()
    only_context = {
        "clusters": [{"name": "cluster", "cluster": dict(cluster)}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": context.name, "context": {"cluster": "cluster", "user": "user"}}],
    }
    # The package lets a plugin talk to its user only if standard output is a terminal, and ours may be piped.
    with tempfile.TemporaryDirectory(dir=KEYS_DIR) as folder, contextlib.redirect_stdout(sys.stderr):
        try:
            loader = KubeConfigLoader(only_context, context.name, temp_file_path=folder)
            loader.load_and_set(found)
        except (ConfigException, AttributeError, TypeError) as error:
            raise NoCluster(f"cannot use the kubeconfig's context {context.name!r}: {error}") from None
        ca, certificate, key = (
            Path(file).read_bytes() if file else b"" for file in (found.ssl_ca_cert, found.cert_file, found.key_file)
        )
    scheme, _, secret = found.api_key.get("BearerToken", "").partition(" ")
    authorization = [("Authorization", f"{scheme} {secret.strip()}")] if secret.strip() else []
    login = Login(
        server=str(cluster.get("server")).rstrip("/"),
        namespace=context.namespace,
        headers=authorization + _impersonation(context.user),
        ca=ca,
        certificate=certificate + b"\n" + key if certificate else b"",
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=found.tls_server_name,
        proxy_url=str(cluster.get("proxy-url", "")),
        expires=loader.expiry.timestamp() if hasattr(loader, "expiry") else None,
    )
    if problem := _why_unsafe(login, context, has_credentials=bool(authorization or certificate)):
        raise NoCluster(f"cannot use the kubeconfig's context {context.name!r}: {problem}")
    return login


def _as_kubectl_takes_it(context: Context) -> Obj:
    if not _is_https(context.cluster):
        return {}  # no credential goes in the clear
    user = dict(context.user)
    if os.path.exists(user.get("tokenFile", "")):
        user.pop("token", None)
    # The package would renew this token without checking its issuer's certificate.
    if token := dig(user.pop("auth-provider", {}), "config.id-token"):
        user.setdefault("token", token)
    return user


def _why_unsafe(login: Login, context: Context, has_credentials: bool) -> str:
    """Where kubectl would stop, and the package goes on."""
    user = context.user
    if not login.server.startswith(("http://", "https://")):
        return "its cluster's server must start with https:// or http://"
    if login.ca and not login.verify:
        return "it has both certificate-authority and insecure-skip-tls-verify: keep one"
    if unfit := [name for name, text in login.headers if not text.isprintable()]:
        return f"its user gives {unfit[0]} a control character"
    if "as" not in user and _impersonation(user):
        return "as-uid, as-groups and as-user-extra need `as`"
    if any(isinstance(each, str) for each in (user.get("as-groups"), *user.get("as-user-extra", {}).values())):
        return "as-groups, and each value of as-user-extra, must be a list"
    if has_credentials or not _is_https(context.cluster) or not user.keys() & CREDENTIAL_FIELDS:
        return ""
    if plugin := user.get("exec"):
        return f"the exec plugin {plugin.get('command')} gave no credentials. {plugin.get('installHint') or ''}".strip()
    if "auth-provider" in user:
        return f"rayop cannot log in with the auth-provider {dig(user, 'auth-provider.name')!r}: use an exec plugin"
    return f"the credentials of its user {context.user_name!r} are empty"


def _impersonation(user: Obj) -> Headers:
    """The package ignores these fields, and so would act with more rights than kubectl."""
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value is not None]
