"""What a user reads off objects: identities, conditions, the reason for a wait, and events."""

from collections.abc import Iterable

from .plane.api import Obj, dig
from .plane.namespace import Namespace
from .waiting import until


def uids(objects: Iterable[Obj]) -> set[str]:
    return {obj["metadata"]["uid"] for obj in objects}


def bound(pods: Iterable[Obj]) -> list[Obj]:
    return [pod for pod in pods if pod["spec"].get("nodeName")]


def condition(obj: Obj | None, name: str, status: str = "True") -> Obj:
    """The condition, or an empty dict if it does not have that status."""
    return next((c for c in dig(obj, "status.conditions", []) if (c["type"], c["status"]) == (name, status)), {})


def says(ns: Namespace, words: str, name: str = "j", seconds: float = 60) -> str:
    """Wait until a RayJob's message, or a RayCluster's Waiting or InvalidSpec condition, has these words."""

    def said() -> str:
        cluster = ns.get("RayCluster", name)
        places = [ns.status(name), condition(cluster, "Waiting"), condition(cluster, "InvalidSpec")]
        return next((place["message"] for place in places if words in place.get("message", "")), "")

    return until(f"{name} says {words!r}", said, seconds)


def event(ns: Namespace, reason: str, name: str) -> Obj:
    return until(f"{name} has the event {reason}", lambda: [e for e in ns.events(name) if e["reason"] == reason])[0]


def states(ns: Namespace, name: str = "j") -> list[str]:
    """Each `jobDeploymentStatus` that the RayJob has been in, in order."""
    seen = [dig(job, "status.jobDeploymentStatus", "") for _, job in ns.history("RayJob", name)]
    return [state for before, state in zip(["", *seen], seen, strict=False) if state != before]


def moment(ns: Namespace, kind: str, happening: str, objects: Iterable[Obj]) -> list[int]:
    """The resource versions at which these objects were ADDED or DELETED. They give an order across kinds."""
    wanted = uids(objects)
    return [
        int(obj["metadata"]["resourceVersion"])
        for what, obj in ns.history(kind)
        if what == happening and obj["metadata"]["uid"] in wanted
    ]
