"""Gives an operator the ServiceAccount and RBAC that `rayop manifests` prints for its flags, variables and file."""

import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import yaml
from pydantic.alias_generators import to_camel

from rayop.cli.run import KEYS, go_style
from rayop.config.settings import load_config
from rayop.errors import UserError

from .api import ApiError, Kind, Obj

if TYPE_CHECKING:
    from .cluster import Cluster

_RIGHTS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")


def credentials(cluster: "Cluster", flags: Sequence[str], env: Mapping[str, str]) -> str:
    """A token for `rayop run`. Where nothing can be printed (a wrong config, a broken plugin), an administrator's.

    The namespaces that it is to watch must exist, since its Roles go in them.
    """
    try:
        printed = _printed(_settings(flags, env), env.get("PYTHONPATH"))
    except UserError:
        return cluster.tokens["operator"]
    return sign_up(cluster, printed)


def sign_up(cluster: "Cluster", objects: Sequence[Obj]) -> str:
    """Make the ServiceAccount and RBAC among these objects, and return the account's token."""
    account = next(obj["metadata"] for obj in objects if obj["kind"] == "ServiceAccount")
    _create(cluster, "/api/v1/namespaces", {"metadata": {"name": account["namespace"]}})
    for obj in objects:
        if obj["kind"] in _RIGHTS:
            kind = Kind(obj["kind"], obj["apiVersion"], f"{obj['kind'].lower()}s", True)
            _create(cluster, kind.path(obj["metadata"].get("namespace")), obj)
    path = f"/api/v1/namespaces/{account['namespace']}/serviceaccounts/{account['name']}/token"
    return str(cluster.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])


def _create(cluster: "Cluster", path: str, obj: Obj) -> None:
    try:
        cluster.request("POST", path, obj)
    except ApiError as error:
        if error.status != 409:
            raise


def _settings(flags: Sequence[str], env: Mapping[str, str]) -> str:
    given, words = {}, iter(go_style(list(flags)))
    for word in words:
        flag, equals, value = word.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        given[KEYS.get(name, to_camel(name))] = value if equals else next(words, "")
    for key in ("kubeconfig", "context"):
        given.pop(key, None)
    config = load_config(given.pop("config", None), given, env)
    values = config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"log_file"})
    # The rig's kubeconfig is for namespace `default`, and `elect` decides whether the Lease is used.
    lease = {"enableLeaderElection": True, "leaderElectionNamespace": config.leader_election_namespace or "default"}
    return yaml.safe_dump(values | lease)


@functools.cache
def _printed(settings: str, python_path: str | None) -> list[Obj]:
    """Each configuration gets an account of its own, so that none inherits another's rights."""
    namespace = "rayop-" + hashlib.sha256(repr((settings, python_path)).encode()).hexdigest()[:10]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(settings)
        file.flush()
        argv = [sys.executable, "-m", "rayop", "manifests", "--no-crds", "--config", file.name, "-n", namespace]
        env = os.environ | ({"PYTHONPATH": python_path} if python_path else {})
        done = subprocess.run(argv, env=env, text=True, capture_output=True)
    if done.stderr.startswith("error: "):
        raise UserError(done.stderr)
    assert done.returncode == 0, done.stderr
    return list(yaml.load_all(done.stdout, yaml.CSafeLoader))
