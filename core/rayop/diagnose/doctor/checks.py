"""`rayop doctor`: whether an installation can work. A check that this user may not make says so, and never passes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from rayop.api import names
from rayop.api.rights import Need
from rayop.deploy import rbac
from rayop.diagnose.doctor.installation import DEPLOYMENT, REINSTALL, Installation
from rayop.diagnose.doctor.leftovers import check_idle_gangs
from rayop.diagnose.doctor.nodes import check_suspect_nodes
from rayop.diagnose.doctor.operators import check_claims, check_operator, check_second_operator
from rayop.diagnose.doctor.services import check_ray_services
from rayop.diagnose.doctor.specs import check_parents
from rayop.diagnose.explain.nodes import NODE
from rayop.diagnose.findings import Finding
from rayop.diagnose.installed import every_plugin
from rayop.diagnose.snapshot import Snapshot, title
from rayop.kinds import enabled_kinds
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, dig
from rayop.kube.lease import LEASE
from rayop.plugin.plugin import Plugin

OTHER_PODS = Kind("v1", "Pod", "pods", labels=f"!{names.CLUSTER},!job-name", fields="status.phase=Running")
REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)
INSTALL_CRDS = "Apply the output of `rayop manifests --crds`, or upgrade the Helm release."
COMPANION_WORDS = ("admission", "webhook", "controller")
"""A placement scheduler's webhook and controller share its name, and run on without it."""


async def run_checks(client: Client, installation: Installation) -> list[Finding]:
    snapshot = Snapshot(installation.config, every_plugin(installation.config))
    await snapshot.take(client, "", extra=(DEPLOYMENT, OTHER_PODS, NODE))
    return [
        *_check_crds(snapshot, installation),
        *check_operator(snapshot, installation),
        *await _check_permissions(client, installation),
        *_check_plugins(snapshot, installation),
        *check_second_operator(snapshot, installation),
        *check_claims(snapshot, installation),
        *check_ray_services(snapshot),
        *check_idle_gangs(snapshot),
        *check_parents(snapshot),
        *check_suspect_nodes(snapshot),
    ]


def _check_crds(snapshot: Snapshot, installation: Installation) -> Iterator[Finding]:
    rows = enabled_kinds(installation.config)
    for row in rows:
        if row.kind in snapshot.absent:
            text = f"{row.kind.resource} is not installed"
            yield Finding("warning" if row.optional else "error", "CRDs", text, INSTALL_CRDS)
    wanted = [row.kind for row in rows]
    if unchecked := snapshot.unchecked("CRDs", *wanted):
        yield unchecked
    elif all(map(snapshot.knows, wanted)):
        yield Finding("ok", "CRDs", ", ".join(kind.resource for kind in wanted))


async def _check_permissions(client: Client, installation: Installation) -> list[Finding]:
    about, account = "permissions", f"{installation.namespace}/{installation.account}"
    if installation.deployment is None:
        return [Finding("note", about, "not checked: no Deployment says which account the operator has")]
    findings: list[Finding] = []
    for need, namespace in _needs_by_namespace(installation):
        try:
            denied = await _denied_verbs(client, installation, need, namespace)
        except ApiError as error:
            if error.status == 403:
                return [Finding("note", about, f"not checked: you may not create {REVIEW.resource}")]
            raise
        if denied:
            what = f"{need.resource} ({need.group or 'core'})"
            if namespace:
                what += f" in namespace {namespace}"
            text = f"ServiceAccount {account} may not {', '.join(denied)} {what}"
            advice = "" if findings else REINSTALL  # once is enough
            findings.append(Finding("warning" if need.optional else "error", about, text, advice))
    return findings or [Finding("ok", about, f"ServiceAccount {account} has every right that it needs")]


def _needs_by_namespace(installation: Installation) -> Iterator[tuple[Need, str]]:
    """An empty namespace stands for all."""
    config = installation.config
    for need in rbac.needs(config, installation.plugins):
        if need.namespaced and config.watch_namespace:
            yield from ((need, namespace) for namespace in config.watch_namespace)
        else:
            yield need, ""
    lease_namespace = config.leader_election_namespace or installation.namespace
    if config.enable_leader_election:
        yield rbac.LEASES, lease_namespace
    if config.watch_namespace and lease_namespace not in config.watch_namespace:
        yield rbac.SIGNING_KEY, lease_namespace


async def _denied_verbs(client: Client, installation: Installation, need: Need, namespace: str) -> list[str]:
    user = f"system:serviceaccount:{installation.namespace}:{installation.account}"
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{installation.namespace}", "system:authenticated"]
    resource, _, subresource = need.resource.partition("/")
    target = {"group": need.group, "resource": resource, "subresource": subresource, "namespace": namespace}

    async def allowed(verb: str) -> bool:
        spec = {"user": user, "groups": groups, "resourceAttributes": {**target, "name": need.name, "verb": verb}}
        body = {"apiVersion": REVIEW.api_version, "kind": REVIEW.name, "spec": spec}
        return bool(dig(await client.call("POST", REVIEW.path(), body), "status.allowed"))

    # Every request ends before an error is raised, so that none outlives the connection.
    answers = await asyncio.gather(*map(allowed, need.verbs), return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return [verb for verb, answer in zip(need.verbs, answers, strict=True) if not answer]


def _check_plugins(snapshot: Snapshot, installation: Installation) -> Iterator[Finding]:
    for name, error in installation.plugins.broken.items():
        yield Finding("error", f"plugin {name}", str(error))
    for plugin in installation.plugins:
        yield from _check_plugin_crds(snapshot, plugin)
        if installation.local_schedulers is None:
            yield from _check_scheduler_runs(snapshot, plugin)
        elif plugin.name in installation.local_schedulers:
            yield Finding("ok", f"plugin {plugin.name}", "its scheduler is a process of `rayop local`")
        elif plugin.declaration.components:
            text = "`rayop local` runs without its scheduler, so gangs and quota are not enforced"
            yield Finding("note", f"plugin {plugin.name}", text)


def _check_plugin_crds(snapshot: Snapshot, plugin: Plugin) -> Iterator[Finding]:
    about, owned = f"plugin {plugin.name}", plugin.declaration.owns
    for kind in plugin.kinds:
        if kind not in snapshot.absent:
            continue
        text = f"the cluster does not serve {kind.resource} at {kind.api_version}"
        if kind in plugin.declaration.optional:
            yield Finding("note", about, f"{text}, so the plugin does without them")
        else:
            advice = "Install the scheduler, or take the plugin out of the config."
            yield Finding("error" if kind in owned else "warning", about, text, advice)
    if unchecked := snapshot.unchecked(about, *plugin.kinds):
        yield unchecked
    elif owned and all(map(snapshot.knows, plugin.kinds)):
        yield Finding("ok", about, "its CRDs are installed")


def _check_scheduler_runs(snapshot: Snapshot, plugin: Plugin) -> Iterator[Finding]:
    about, components = f"plugin {plugin.name}", plugin.declaration.components
    candidates = [*filter(snapshot.held, snapshot.read.everywhere(LEASE)), *snapshot.read.everywhere(OTHER_PODS)]
    if evidence := [obj for obj in candidates if _names_scheduler(obj["metadata"]["name"], plugin)]:
        yield Finding("ok", about, f"its scheduler runs: {title(evidence[0])}")
    elif components:
        text = f"no running pod and no held Lease has {' or '.join(components)} in its name"
        advice = "Start the scheduler, unless it runs outside the cluster."
        yield snapshot.unchecked(about, OTHER_PODS, LEASE) or Finding("error", about, text, advice)


def _names_scheduler(name: str, plugin: Plugin) -> bool:
    if plugin.declaration.role == "placement" and any(word in name for word in COMPANION_WORDS):
        return False
    return any(word in name for word in plugin.declaration.components)
