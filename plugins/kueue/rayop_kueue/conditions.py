"""What the owner of a Workload must write into its status. Kueue's built-in integration writes the same."""

from collections.abc import Mapping
from typing import Any

from rayop import Object, PatchStatus, View, Workload, condition, dig, epoch, timestamp
from rayop_kueue import api

REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")
PAST_SECONDS_FIELD = {
    api.VERSION: "accumulatedPastExecutionTimeSeconds",
    api.OLD_VERSION: "accumulatedPastExexcutionTimeSeconds",  # Kueue's spelling
}


def pods_ready(workload: Workload, view: View, wl: Object, limits: Mapping[str, int]) -> PatchStatus | None:
    """Kueue evicts a Workload whose `PodsReady` stays false. Only the gang's minimum counts. None if it is right."""
    if not workload.ready:
        return None
    before = condition(wl, "PodsReady", None).get("reason")
    if any(pod_set.ready < min(pod_set.minimum, limits[pod_set.name]) for pod_set in workload.pod_sets):
        ready, reason, message = False, "WaitForRecovery", "A pod of the gang is missing or not ready"
    elif before in ("WaitForRecovery", "Recovered"):
        ready, reason, message = True, "Recovered", "All pods are ready again"
    else:
        ready, reason, message = True, "Started", "All pods are ready"
    return None if reason == before else _patch(wl, view, {"PodsReady": (ready, reason, message)})


def finished(wl: Object, view: View, how: str) -> PatchStatus:
    return _patch(wl, view, {"Finished": (True, how.capitalize(), f"The job {how}")})


def requeued(wl: Object, view: View) -> PatchStatus:
    """Gives back an evicted Workload's quota. Kueue then sees to the backoff and the next admission."""
    evicted = condition(wl, "Evicted")
    reason, message = evicted.get("reason", "Evicted"), evicted.get("message", "")
    changes = {
        "QuotaReserved": (False, "Pending", message),
        "Admitted": (False, "NoReservation", "The workload has no reservation"),
        "PodsReady": (False, "WaitForStart", "The pods are gone"),
        "Requeued": (reason in REQUEUED_AT_ONCE, reason, message),
    }
    time_used = _time_used(wl, view, until=view.now)
    return _patch(wl, view, changes, admission=None, **time_used)


def time_carried_over(old: Object, new: Object, view: View) -> PatchStatus | None:
    """Kueue times each slice by itself, so growing would reset the time limit. None if there is nothing to write."""
    time_used = _time_used(old, view, until=_admitted_at(new))
    if all(dig(new, f"status.{key}", 0) >= seconds for key, seconds in time_used.items()):
        return None
    return PatchStatus(new, time_used)


def _time_used(wl: Object, view: View, until: float) -> dict[str, int]:
    """The status field that counts towards `maximumExecutionTimeSeconds`. Empty if there is no such limit."""
    if not dig(wl, "spec.maximumExecutionTimeSeconds") or not _admitted_at(wl):
        return {}
    key = PAST_SECONDS_FIELD[view.api_version(api.WORKLOAD)]
    return {key: dig(wl, f"status.{key}", 0) + max(int(until - _admitted_at(wl)), 0)}


def _admitted_at(wl: Object) -> float:
    return epoch(condition(wl, "Admitted").get("lastTransitionTime"))


def _patch(wl: Object, view: View, changes: Mapping[str, tuple[bool, str, str]], **status: Any) -> PatchStatus:
    """`changes` gives the status, reason and message of each condition."""
    stamp = {"lastTransitionTime": timestamp(view.now), "observedGeneration": dig(wl, "metadata.generation", 0)}
    kept = [entry for entry in dig(wl, "status.conditions", ()) if entry["type"] not in changes]
    new = [
        {"type": name, "status": str(holds), "reason": reason, "message": text, **stamp}
        for name, (holds, reason, text) in changes.items()
    ]
    return PatchStatus(wl, {"conditions": kept + new, **status})
