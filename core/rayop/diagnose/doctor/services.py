"""Whether each RayService has an operator: rayop, or a KubeRay that runs beside it."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import kinds
from rayop.config.settings import Config
from rayop.diagnose.doctor.installation import DEPLOYMENT
from rayop.diagnose.doctor.operators import active_kuberays
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot, title
from rayop.kinds.service.spec import GATE
from rayop.kinds.service.takeover import is_kuberays
from rayop.kube.kinds import Obj
from rayop.kube.lease import LEASE


def check_ray_services(snapshot: Snapshot) -> Iterator[Finding]:
    about, config, services = "RayServices", snapshot.config, snapshot.read.everywhere(kinds.RAY_SERVICE)
    unwatched = [service for service in services if not _is_watched(service, config)]
    not_ours = [service for service in services if is_kuberays(service) or not _is_watched(service, config)]
    needed = (kinds.RAY_SERVICE, DEPLOYMENT, LEASE) if not_ours else (kinds.RAY_SERVICE,)
    if unchecked := snapshot.unchecked(about, *needed):
        yield unchecked
    elif not not_ours:
        yield Finding("ok", about, "none is left to another operator" if services else "there are none")
    elif active_kuberays(snapshot):
        advice = f"To have rayop serve them, stop KubeRay. {_how_to_watch(unwatched, config)}"
        yield Finding("note", about, f"KubeRay serves {_first_and_count(not_ours)}", advice.strip())
    elif unwatched:
        yield Finding("error", about, f"nothing serves {_first_and_count(unwatched)}", _how_to_watch(unwatched, config))
    else:
        advice = "That takes up to a minute. If it lasts, a KubeRay still runs, or rayop lacks a right."
        yield Finding("warning", about, f"rayop has not taken {_first_and_count(not_ours)} over from KubeRay", advice)


def _is_watched(service: Obj, config: Config) -> bool:
    in_scope = not config.watch_namespace or service["metadata"]["namespace"] in config.watch_namespace
    return in_scope and config.gate(GATE)


def _first_and_count(services: list[Obj]) -> str:
    return title(services[0]) + (f" and {len(services) - 1} more" if len(services) > 1 else "")


def _how_to_watch(unwatched: list[Obj], config: Config) -> str:
    if not config.gate(GATE):
        return f"Turn rayop's feature gate {GATE} on."
    namespaces = sorted({service["metadata"]["namespace"] for service in unwatched})
    return f"Add {', '.join(namespaces)} to rayop's watchNamespace." if namespaces else ""
