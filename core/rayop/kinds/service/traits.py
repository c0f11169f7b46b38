"""How a service's cluster differs from any other."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.service.serve.config import USUAL_PORT
from rayop.reconcile.traits import ClusterTraits, ProgramCheck, Strings

PROXY_CHECK = ProgramCheck(names.SERVE_PORT, port_name="serve", usual_port=USUAL_PORT, path="-/healthz")


def _serve_label(role: str, annotations: Strings) -> Strings:
    """The service turns a head's on."""
    has_proxy = role == "worker" and not names.is_true(annotations.get(names.HEAD_ONLY_PROXY))
    return {names.SERVE: "true" if has_proxy else "false"}


def _proxy_check(labels: Strings) -> ProgramCheck | None:
    return PROXY_CHECK if labels.get(names.SERVE) == "true" else None


TRAITS = ClusterTraits(
    pod_labels=_serve_label,
    env={
        "RAY_timeout_ms_task_wait_for_death_info": "0",
        "RAY_gcs_server_request_timeout_seconds": "5",
        "RAY_SERVE_KV_TIMEOUT_S": "5",
    },
    worker_check=_proxy_check,
    workers_need_only_run=True,  # a worker has no proxy until it hosts a replica, and may never host one
    may_be_idle=False,
)
