"""A plugin written against release b8b25b5, with every hook. It stands for strangers' plugins: never edit it."""

from rayop import (
    ChildEdit,
    Decision,
    Declaration,
    Ensure,
    Keep,
    Kind,
    PodEdit,
    Release,
    Settings,
    Verdict,
    Wait,
    dig,
    dns_label,
    hookimpl,
)

TICKET = Kind("frozen.example/v1", "Ticket", "tickets")
LANE = Kind("frozen.example/v1", "Lane", "lanes", namespaced=False)
LANE_LABEL = "frozen.example/lane"


class Options(Settings):
    default_lane: str = "slow"


@hookimpl
def declare():
    return Declaration(
        name="frozen",
        api=1,
        role="placement",
        settings=Options,
        owns=[TICKET],
        reads=[LANE],
        scheduler_name="frozen",
        labels=[LANE_LABEL],
    )


def ticket_name(workload, view):
    return view.name_for(TICKET, dns_label(f"{workload.kind}-{workload.name}"))


@hookimpl
def on_submission(workload, view, settings):
    lane = workload.labels.get(LANE_LABEL, settings.default_lane)
    if view.knows(LANE) and dig(view.get(LANE, lane), "spec.closed"):
        kept = [Keep(ticket) for ticket in view.owned(TICKET)]
        return Decision(intents=kept, verdict=Verdict.HOLD, reason=f"lane {lane} is closed", queue=lane)
    spec = {
        "lane": lane,
        "members": workload.members,
        "cpu": str(workload.requests.get("cpu", 0)),
        "sets": {pod_set.name: pod_set.reserved for pod_set in workload.pod_sets},
    }
    ticket = {"apiVersion": TICKET.api_version, "kind": TICKET.name, "spec": spec}
    ticket["metadata"] = {"name": ticket_name(workload, view)}
    return Decision(intents=[Ensure(ticket)], queue=lane, request={"announce": workload.name})


@hookimpl
def add_metadata_to_pod(workload, pod_set, view):
    labels = {"frozen.example/ticket": ticket_name(workload, view), "frozen.example/role": pod_set.role}
    return PodEdit(labels=labels, scheduler_name="frozen", priority_class=workload.priority_class)


@hookimpl
def add_metadata_to_child(child):
    return ChildEdit(annotations={"frozen.example/child": child.role})


@hookimpl
def on_terminal(ending, view):
    if ending.over:
        return Decision(intents=[Release(ticket, note=ending.how) for ticket in view.owned(TICKET)])
    return Decision(intents=[Keep(ticket) for ticket in view.owned(TICKET)])


@hookimpl
def explain_wait(view, detailed):
    for pod in view.troubled_pods():
        return Wait(message=f"frozen says: {pod.message}", details=[pod.name] if detailed else [])
    return None


@hookimpl
async def call_scheduler(request, settings):
    return {"heard": request["announce"], "lane": settings.default_lane}
