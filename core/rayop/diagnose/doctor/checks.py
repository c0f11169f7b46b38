"""`rayop doctor`: whether an installation can work. A check that this user may not make says so, and never passes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rayop.api import kinds, names
from rayop.config.settings import Config
from rayop.diagnose.doctor.leftovers import idle_gangs
from rayop.diagnose.findings import Finding, Level
from rayop.diagnose.snapshot import RAYOP_HOLDER, SHARED_LEASE, Snapshot, holder, title
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.lease import LEASE
from rayop.scheduling.plugin import Plugin
from rayop.scheduling.registry import Plugins

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
RAY_SERVICE = Kind("ray.io/v1", "RayService", "rayservices")
OTHER_PODS = Kind("v1", "Pod", "pods", labels=f"!{names.CLUSTER},!job-name", fields="status.phase=Running")
REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)
EXTRA = (DEPLOYMENT, RAY_SERVICE, OTHER_PODS)
BYSTANDERS = ("admission", "webhook", "controller")
REINSTALL = "Apply the output of `rayop manifests` with the operator's config, or upgrade the Helm release."


class Need(Protocol):
    @property
    def group(self) -> str: ...
    @property
    def resource(self) -> str: ...
    @property
    def verbs(self) -> Sequence[str]: ...
    @property
    def optional(self) -> bool: ...


@dataclass(frozen=True)
class Installation:
    namespace: str
    account: str
    deployment: Obj | None
    config: Config
    plugins: Plugins
    """The active ones."""


async def check_up(
    client: Client, seen: Snapshot, ours: Installation, needs: Sequence[tuple[Need, str]]
) -> list[Finding]:
    """Each need comes with its namespace, which is empty for all."""
    return [
        *_crds(seen, ours),
        *_operator(seen, ours),
        *await _permissions(client, ours, needs),
        *_plugins(seen, ours),
        *_rivals(seen, ours),
        *_ray_services(seen),
        *idle_gangs(seen),
    ]


def _crds(seen: Snapshot, ours: Installation) -> Iterator[Finding]:
    wanted = [k for k in kinds.RAY_KINDS.values() if k is not kinds.RAY_CRON_JOB or ours.config.gate("RayCronJob")]
    for kind in wanted:
        if kind in seen.absent:
            level: Level = "warning" if kind in kinds.OPTIONAL else "error"
            yield Finding(level, "CRDs", f"{kind.resource} is not installed", REINSTALL)
    if unchecked := seen.unchecked("CRDs", *wanted):
        yield unchecked
    elif all(map(seen.knows, wanted)):
        yield Finding("ok", "CRDs", ", ".join(kind.resource for kind in wanted))


def _ready(deployment: Obj | None) -> int:
    return int(dig(deployment, "status.availableReplicas", 0))


def _leaders(seen: Snapshot, rayop: bool) -> list[Obj]:
    live = filter(seen.held, seen.operator_leases())
    return [lease for lease in live if holder(lease).startswith(RAYOP_HOLDER) == rayop]


def _operator(seen: Snapshot, ours: Installation) -> Iterator[Finding]:
    deployment, leading = ours.deployment, _leaders(seen, rayop=True)
    if deployment and not _ready(deployment):
        advice = f"See `kubectl describe pods -n {ours.namespace} -l {names.APP}=rayop`."
        yield Finding("error", "operator", f"{title(deployment)} has no available pod", advice)
    elif leading:
        yield Finding("ok", "operator", f"rayop holds {title(leading[0])}")
    elif deployment and not ours.config.enable_leader_election:
        yield Finding("ok", "operator", f"{title(deployment)} is available")
    elif unchecked := seen.unchecked("operator", DEPLOYMENT, LEASE):
        yield unchecked
    elif deployment:
        text = f"{title(deployment)} is available, but holds no Lease, so it does nothing"
        yield Finding("warning", "operator", text, "Its log says what it waits for. If that is KubeRay, stop KubeRay.")
    else:
        yield Finding("error", "operator", "no Deployment runs rayop, and no rayop holds a Lease", REINSTALL)


async def _permissions(client: Client, ours: Installation, needs: Sequence[tuple[Need, str]]) -> list[Finding]:
    if ours.deployment is None:
        return [Finding("note", "permissions", "not checked: no Deployment says which account the operator has")]
    user, account = f"system:serviceaccount:{ours.namespace}:{ours.account}", f"{ours.namespace}/{ours.account}"
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{ours.namespace}", "system:authenticated"]

    async def allowed(need: Need, namespace: str, verb: str) -> bool:
        resource, _, part = need.resource.partition("/")
        what = {"group": need.group, "resource": resource, "subresource": part, "verb": verb, "namespace": namespace}
        spec = {"user": user, "groups": groups, "resourceAttributes": what}
        body = {"apiVersion": REVIEW.api_version, "kind": REVIEW.name, "spec": spec}
        return bool(dig(await client.call("POST", REVIEW.path(), body), "status.allowed"))

    found: list[Finding] = []
    for need, namespace in needs:
        answers = await asyncio.gather(*(allowed(need, namespace, verb) for verb in need.verbs), return_exceptions=True)
        if error := next((answer for answer in answers if isinstance(answer, BaseException)), None):
            if isinstance(error, ApiError) and error.status == 403:
                return [Finding("note", "permissions", f"not checked: you may not create {REVIEW.resource}")]
            raise error
        if lacking := [verb for verb, answer in zip(need.verbs, answers, strict=True) if not answer]:
            what = f"{need.resource} ({need.group or 'core'})" + (f" in namespace {namespace}" if namespace else "")
            text = f"ServiceAccount {account} may not {', '.join(lacking)} {what}"
            found.append(Finding("warning" if need.optional else "error", "permissions", text, REINSTALL * (not found)))
    return found or [Finding("ok", "permissions", f"ServiceAccount {account} has every right that it needs")]


def _plugins(seen: Snapshot, ours: Installation) -> Iterator[Finding]:
    for name, error in ours.plugins.broken.items():
        yield Finding("error", f"plugin {name}", str(error))
    for plugin in ours.plugins:
        about, owns, words = f"plugin {plugin.name}", plugin.declaration.owns, plugin.declaration.components
        for kind in (kind for kind in plugin.kinds if kind in seen.absent):
            text = f"the cluster does not serve {kind.resource} at {kind.api_version}"
            advice = "Install the scheduler, or take the plugin out of the config."
            yield Finding("error" if kind in owns else "warning", about, text, advice)
        if unchecked := seen.unchecked(about, *plugin.kinds):
            yield unchecked
        elif owns and all(map(seen.knows, plugin.kinds)):
            yield Finding("ok", about, "its CRDs are installed")
        signs = [*filter(seen.held, seen.read.everywhere(LEASE)), *seen.read.everywhere(OTHER_PODS)]
        if sign := next((sign for sign in signs if _is_scheduler(sign["metadata"]["name"], plugin)), None):
            yield Finding("ok", about, f"its scheduler runs: {title(sign)}")
        elif words:
            text = f"no running pod and no held Lease has {' or '.join(words)} in its name"
            advice = "Start the scheduler, unless it runs outside the cluster."
            yield seen.unchecked(about, OTHER_PODS, LEASE) or Finding("error", about, text, advice)


def _is_scheduler(name: str, plugin: Plugin) -> bool:
    """A placement scheduler's webhook and controller share its name, and run on without it."""
    bystander = plugin.declaration.role == "placement" and any(word in name for word in BYSTANDERS)
    return not bystander and any(word in name for word in plugin.declaration.components)


def _kuberays(seen: Snapshot) -> list[Obj]:
    def is_kuberay(deployment: Obj) -> bool:
        images = (container.get("image", "") for container in dig(deployment, "spec.template.spec.containers", ()))
        return any("kuberay/operator" in image or names.OPERATOR in image for image in images)

    return [each for each in seen.read.everywhere(DEPLOYMENT) if _ready(each) and is_kuberay(each)]


def _on_standby(deployment: Obj, seen: Snapshot) -> bool:
    """It waits for the Lease that rayop holds."""
    lease = seen.read.get(LEASE, deployment["metadata"]["namespace"], SHARED_LEASE)
    elects = "leader-election=false" not in str(dig(deployment, "spec.template.spec.containers"))
    return elects and lease in _leaders(seen, rayop=True)


def _active_kuberays(seen: Snapshot) -> list[Obj]:
    running = [each for each in _kuberays(seen) if not _on_standby(each, seen)]
    covered = {each["metadata"]["namespace"] for each in running}
    return running + [lease for lease in _leaders(seen, rayop=False) if lease["metadata"]["namespace"] not in covered]


def _rivals(seen: Snapshot, ours: Installation) -> Iterator[Finding]:
    about, rayops = "second operator", _leaders(seen, rayop=True)
    if ours.deployment and _ready(ours.deployment) and not ours.config.enable_leader_election:
        rayops.append(ours.deployment)
    others = _active_kuberays(seen)
    writers = [*(f"rayop ({title(each)})" for each in rayops), *(f"KubeRay ({title(each)})" for each in others)]
    if rayops and len(writers) > 1:
        # One that serves some namespaces may be meant to share the cluster.
        scoped = ours.config.watch_namespace or all(each["metadata"]["name"].startswith("rayop-") for each in rayops)
        text = f"{' and '.join(writers)} are active at once, and would both act on any workload that both watch"
        yield Finding("warning" if scoped else "error", about, text, "Stop one, or give each its own watchNamespace.")
    elif standing_by := [each for each in _kuberays(seen) if _on_standby(each, seen)]:
        text = f"KubeRay ({title(standing_by[0])}) stands by, and takes over whenever rayop restarts"
        yield Finding("warning", about, text, "Scale it to 0.")
    else:
        only = f"only {writers[0]} is active" if len(writers) == 1 else "none beside rayop"
        yield seen.unchecked(about, DEPLOYMENT, LEASE) or Finding("ok", about, only)


def _ray_services(seen: Snapshot) -> Iterator[Finding]:
    about, services = "RayServices", seen.read.everywhere(RAY_SERVICE)
    if unchecked := seen.unchecked(about, RAY_SERVICE, *((DEPLOYMENT, LEASE) if services else ())):
        yield unchecked
    elif services and not _active_kuberays(seen):
        text = f"nothing serves {title(services[0])}" + (f" and {len(services) - 1} more" if services[1:] else "")
        advice = "rayop does not serve RayServices. Run KubeRay for their namespaces, and rayop for the others."
        yield Finding("error", about, text, advice)
    else:
        yield Finding("ok", about, "KubeRay is there to serve them" if services else "there are none")
