"""An admission plugin for a scheduler that is reached over HTTP. `service.py` describes the service, and mocks it."""

from collections.abc import Mapping
from typing import Any

import aiohttp
from pydantic import Field, HttpUrl

from rayop import Decision, Declaration, Ending, Settings, Verdict, View, Workload, hookimpl

VERDICTS = {"granted": Verdict.PROCEED, "waiting": Verdict.HOLD, "refused": Verdict.REJECT, "revoked": Verdict.EVICT}


class CapacitySettings(Settings):
    url: HttpUrl
    """Where the service is."""
    poll_seconds: float = Field(10, gt=0)
    """How often a reservation is renewed, which is how a grant or a revocation is noticed."""


@hookimpl
def declare() -> Declaration:
    return Declaration(name="rest-capacity", api=1, role="admission", settings=CapacitySettings)


@hookimpl
def on_submission(workload: Workload, view: View, settings: CapacitySettings) -> Decision:
    cpu = sum(float(pod_set.requests.get("cpu", 0)) * pod_set.count for pod_set in workload.pod_sets)
    request = {"method": "PUT", "id": workload.uid, "body": {"cpu": cpu}}
    reply = view.reply if view.reply and view.reply.request == request else None
    # Holding makes no pod and deletes none, so a running job rides out a restart or an outage of the service.
    if reply is None:
        verdict, reason = Verdict.HOLD, "asking the capacity service"
    elif reply.error:
        verdict, reason = Verdict.HOLD, f"the capacity service does not answer: {reply.error}"
    else:
        verdict, reason = VERDICTS[reply.value["state"]], reply.value["reason"]
    return Decision(verdict=verdict, reason=reason, request=request, recheck_after=settings.poll_seconds)


@hookimpl
def on_terminal(workload: Workload, ending: Ending) -> Decision | None:
    return Decision(request={"method": "DELETE", "id": workload.uid, "body": None}) if ending.over else None


@hookimpl
async def call_scheduler(request: Mapping[str, Any], settings: CapacitySettings) -> Any:
    url = f"{str(settings.url).rstrip('/')}/reservations/{request['id']}"
    async with aiohttp.request(request["method"], url, json=request["body"], raise_for_status=True) as response:
        return await response.json()
