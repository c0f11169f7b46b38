"""An event as a CloudEvent 1.0, in the JSON format that its HTTP binding calls structured mode."""

from typing import Any

from rayop import WorkloadEvent, timestamp

CONTENT_TYPE = "application/cloudevents+json"


def body(event: WorkloadEvent) -> dict[str, Any]:
    """It has no annotation and no pod template of the workload, since those may hold tokens."""
    workload = event.workload
    times = {"queued": event.queued, "admitted": event.admitted, "started": event.started, "ended": event.ended}
    data = {
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
        "uid": workload.uid,
        "labels": dict(workload.labels),
        "attempt": event.attempt,
        **{name: timestamp(time) for name, time in times.items() if time},
        "cause": event.cause,
        "message": event.message,
        "resources": event.resources.as_json(),
        "resourceSeconds": {use: dict(amounts) for use, amounts in event.resource_seconds.items()},
        "queuedSeconds": event.queued_seconds,
    }
    return {
        "specversion": "1.0",
        "id": event.id,
        "source": f"/apis/ray.io/v1/namespaces/{workload.namespace}/{workload.kind.lower()}s/{workload.name}",
        "type": f"io.rayop.{event.type}",
        "time": timestamp(event.time),
        "datacontenttype": "application/json",
        "data": {key: value for key, value in data.items() if value},
    }
