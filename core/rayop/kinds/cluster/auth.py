"""Which auth a cluster's pods get, and why that may not be what its spec asks for."""

from __future__ import annotations

from dataclasses import replace

from rayop.cache.pod import NO_AUTH, Auth
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.ray_version import NEEDS_TOKEN, TAKES_TOKEN, head_version, may_be_at_least, spelt
from rayop.kinds.cluster.spec import GroupSpec, RayClusterSpec
from rayop.kinds.cluster.token_file import TokenFile
from rayop.kube.kinds import dig

MODE, TOKEN, TOKEN_PATH = AUTH_VARIABLES = ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
NOT_APPLIED = "AuthNotApplied"
"""The condition, and the event."""


def choose_auth(name: str, spec: RayClusterSpec, pods: PodIndex) -> Auth:
    """The auth to inject. Nodes that disagree cannot join, so a cluster with pods keeps what they have."""
    if head := pods.head:
        return head.auth
    if not _states_mode(spec) and (worker := next(iter(pods), None)):
        return worker.auth
    return _for_new_cluster(name, spec)


def _states_mode(spec: RayClusterSpec) -> bool:
    if spec.auth_options is None:
        return bool(spec.head_group_spec.env(MODE))
    return "mode" in spec.auth_options.model_fields_set


def _for_new_cluster(name: str, spec: RayClusterSpec) -> Auth:
    head, options = spec.head_group_spec, spec.auth_options
    if options is None:
        return _without_options(name, spec)
    if options.mode == "disabled":
        return Auth("disabled")
    if options.enable_k8s_token_auth:
        return Auth("token", kubernetes=True)
    if head.env(TOKEN):
        return _in_template(head, "token")
    return Auth("token", secret=options.secret_name or name)


def _without_options(name: str, spec: RayClusterSpec) -> Auth:
    head = spec.head_group_spec
    if mode := head.env(MODE):
        return _in_template(head, mode.get("value", "").lower())
    env_from_may_set_mode = any(container.get("envFrom") for container in head.containers[:1])
    if env_from_may_set_mode or not may_be_at_least(spec, NEEDS_TOKEN):
        return NO_AUTH
    if head.env(TOKEN) or head.env(TOKEN_PATH):
        return _in_template(head, "token")
    return Auth("token", secret=name)


def _in_template(head: GroupSpec, mode: str) -> Auth:
    """A token's file that comes from a Secret is named by that Secret, which the operator and any pod can read."""
    auth = replace(Auth.of(head.containers[0]), mode=mode)
    if mode != "token" or auth.kubernetes or head.env(TOKEN):
        return auth
    if (file := TokenFile.of(head)) and (source := file.secret_and_key):
        return replace(auth, secret=source[0], key=source[1])
    return auth


def why_token_is_ignored(spec: RayClusterSpec) -> str:
    """Why Ray would be open to all though it is given a token. Empty if nothing shows that it would."""
    if dig(spec.head_group_spec.env(MODE), "value", "token").lower() != "token":
        return f"the head's env sets {MODE}, which turns token auth off: remove it"
    version = head_version(spec)
    if version is not None and version < TAKES_TOKEN:
        found = f"the head's image or rayVersion says {spelt(version)}"
        return f"token auth needs Ray {spelt(TAKES_TOKEN)} or later, and {found}"
    return ""


def why_not_applied(name: str, spec: RayClusterSpec, running: Auth) -> str:
    """What the spec asks for that a head with the auth `running` does not do. Empty if there is nothing."""
    options = spec.auth_options
    if options is None and not spec.head_group_spec.env(MODE):
        return ""
    asked = _for_new_cluster(name, spec)
    remedy = "a running head keeps the auth that it started with, so suspend and resume the cluster"
    if asked.mode == "disabled" and running.mode == "token":
        return f"The cluster still wants a token: {remedy}"
    if asked.mode != "token":
        return ""
    if why := why_token_is_ignored(spec):
        return f"The cluster is open to all: {why}"
    if running.mode != "token":
        return f"The cluster was not given a token: {remedy}"
    if options and options.secret_name not in ("", asked.secret):
        return f"Secret {options.secret_name} is not used, since the head's env sets {TOKEN}: remove one of the two"
    source_is_known = bool(running.secret or running.token or running.kubernetes)
    source_is_chosen = asked.secret != name or running.kubernetes  # KubeRay shortens a generated Secret's name
    if source_is_known and source_is_chosen and running != asked:
        return f"The cluster still takes its earlier token: {remedy}"
    return ""
