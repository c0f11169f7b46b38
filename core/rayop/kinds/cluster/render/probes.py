"""The probes of a Ray container. One that the user wrote is never replaced, and none of ours can overrule it."""

from __future__ import annotations

from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.ports import named_port, port_number
from rayop.kube.kinds import Obj
from rayop.reconcile.traits import ProgramCheck

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
FIRST_PROBE_SECONDS = 2
"""Ray never starts sooner, and each failed probe costs the API server an event."""
PERIOD_SECONDS = 5
LIVENESS_DELAY_SECONDS = 30
LIVENESS_FAILURES = 120


def add_probes(cluster: Blueprint, ray: Obj, params: dict[str, str], head: bool, program: ProgramCheck | None) -> None:
    raylet_check = _wget(_agent_port(params), "api/local_raylet_healthz", timeout_seconds=2)
    if cluster.spec.ray_at_least(2, 53):
        health: Obj = {"httpGet": {"path": "/api/healthz", "port": _agent_port(params)}}
    elif head:
        gcs_check = _wget(port_number(params, "dashboard-port", 8265), "api/gcs_healthz", timeout_seconds=10)
        health = _exec(raylet_check, gcs_check)
    else:
        health = _exec(raylet_check)

    # The kubelet tries the readiness probe as soon as the start-up probe passes, and then leaves that one alone. But it
    # runs no other probe until then, so a container with a probe of the user's gets none.
    if not any(probe in ray for probe in PROBES):
        as_long_as_liveness_allows = LIVENESS_DELAY_SECONDS + LIVENESS_FAILURES * PERIOD_SECONDS
        ray["startupProbe"] = _probe(health, head, FIRST_PROBE_SECONDS, period=1, failures=as_long_as_liveness_allows)
    ray.setdefault("livenessProbe", _probe(health, head, LIVENESS_DELAY_SECONDS, PERIOD_SECONDS, LIVENESS_FAILURES))

    readiness, failures = health, 10
    if program:  # requests are sent to it, so one failure must take the pod out
        declared = named_port(ray, program.port_name) or program.usual_port
        port = port_number(dict(cluster.annotations), program.port_annotation, declared)
        program_check = _wget(port, program.path, timeout_seconds=10)
        readiness, failures = _exec(raylet_check, program_check), 1
    ray.setdefault("readinessProbe", _probe(readiness, head, FIRST_PROBE_SECONDS, PERIOD_SECONDS, failures))


def _agent_port(params: dict[str, str]) -> int:
    return port_number(params, "dashboard-agent-listen-port", 52365)


def _probe(action: Obj, head: bool, delay: int, period: int, failures: int) -> Obj:
    return {
        **action,
        "initialDelaySeconds": delay,
        "periodSeconds": period,
        "timeoutSeconds": 5 if head else 2,
        "successThreshold": 1,
        "failureThreshold": failures,
    }


def _wget(port: int, path: str, timeout_seconds: int) -> str:
    """The pod's proxy cannot reach its localhost. BusyBox's wget has no `--no-proxy`, so the variable is cleared."""
    return f"http_proxy= wget --tries 1 -T {timeout_seconds} -q -O- http://localhost:{port}/{path} | grep success"


def _exec(*checks: str) -> Obj:
    return {"exec": {"command": ["bash", "-c", " && ".join(checks)]}}
