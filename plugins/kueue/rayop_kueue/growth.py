"""Sizes the slices of an elastic workload: it gets as many whole replicas as fit, and gives back what it has left.

Kueue admits a slice whole or not at all, and does not say how much would fit. So the one pending slice searches. It
asks for all that is wanted, then for one group at a time, and halves that down to a single replica. A group that is
refused a single replica counts as refused, and such groups take turns in the queue."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rayop import Object, PodSet, View, Workload, condition, dig, digest, epoch, timestamp
from rayop_kueue import api, request
from rayop_kueue.slices import Slices

REFUSED = "rayop.io/refused"
"""An annotation on a slice, as JSON: the pod sets that were refused one more replica, each with its count by then."""
ASKED = "rayop.io/asked"
"""Another: when it began to ask for the counts that it has."""
TURN_SECONDS = 15
"""How long one refused group waits in the queue before the next takes its place."""
PREEMPTING = "Pending the preemption"
"""Kueue's message has this while it makes room. The condition's reason is that of a refusal."""


@dataclass(frozen=True)
class Sizes:
    """Every count is of pods, by the name of the pod set in the Workload."""

    kept: Mapping[str, int]
    """What the current slice should hold."""
    extra: Mapping[str, int] = field(default_factory=dict)
    """What the next slice should ask for on top of that. Empty if there should be none."""
    refused: Mapping[str, int] = field(default_factory=dict)
    recheck_after: float | None = None


def obstacle(wl: Object) -> str:
    """Why no slice can replace this admitted Workload. Empty if one can."""
    if any(assignment.get("topologyAssignment") for assignment in api.assignments(wl)):
        return "A Workload that Kueue placed in a topology cannot grow"
    if api.annotation(wl, api.ELASTIC) != "true":
        return "A Workload cannot grow"
    return ""


def resize(workload: Workload, view: View, slices: Slices) -> Sizes:
    """For a current slice that is admitted."""
    wl = slices.current
    if obstacle(wl) or slices.holder is not wl:
        return Sizes(api.counts(wl))
    pod_sets = {request.entry_name(pod_set): pod_set for pod_set in workload.pod_sets}
    kept, short = api.counts(wl), {}
    for entry in wl["spec"]["podSets"]:
        name = entry["name"]
        if (pod_set := pod_sets.get(name)) is None:
            continue
        kept[name] = min(kept[name], _needed(pod_set))
        if pod_set.count > kept[name] and request.fits(pod_set, entry):
            short[name] = pod_set.count - kept[name]
    if not short:
        return Sizes(kept)
    return _search(view, slices, kept, short, {name: pod_sets[name].hosts for name in short})


def _needed(pod_set: PodSet) -> int:
    """A replica stays paid for until its last pod is gone."""
    holding = pod_set.holding + -pod_set.holding % pod_set.hosts
    return max(pod_set.count, holding)


def _search(
    view: View, slices: Slices, kept: Mapping[str, int], short: Mapping[str, int], hosts: Mapping[str, int]
) -> Sizes:
    recorded = json.loads(api.annotation(slices.next or slices.current, REFUSED) or "{}")
    refused = {name: kept[name] for name in short if recorded.get(name) == kept[name]}
    asked = _extra_of(slices.next, kept) if slices.next else {}
    extra = {name: min(count, short[name]) for name, count in asked.items() if name in short}

    if slices.next and extra and extra == asked and _is_refused(slices.next, view):
        name = next(iter(extra))
        replicas = extra[name] // hosts[name]
        if len(extra) > 1:
            extra = {name: short[name]}
        elif replicas > 1:
            extra = {name: replicas // 2 * hosts[name]}
        else:
            refused[name] = kept[name]

    if any(name not in refused for name in extra):
        return Sizes(kept, extra, refused, api.SILENCE_SECONDS)
    if untried := {name: count for name, count in short.items() if name not in refused}:
        return Sizes(kept, untried, refused, api.SILENCE_SECONDS)
    turn, elapsed = divmod(view.now, TURN_SECONDS)
    name = list(short)[int(turn) % len(short)]
    recheck_after = TURN_SECONDS - elapsed if len(short) > 1 else None
    return Sizes(kept, {name: min(hosts[name], short[name])}, refused, recheck_after)


def _extra_of(wl: Object, kept: Mapping[str, int]) -> dict[str, int]:
    return {name: count - kept[name] for name, count in api.counts(wl).items() if count > kept.get(name, count)}


def _is_refused(wl: Object, view: View) -> bool:
    """Whether Kueue has turned down the counts that the slice has now."""
    answer, generation = condition(wl, "QuotaReserved", "False"), dig(wl, "metadata.generation")
    if answer and answer.get("observedGeneration", generation) == generation:
        return PREEMPTING not in answer.get("message", "")
    return view.now >= epoch(_asked_at(wl)) + api.SILENCE_SECONDS


def _asked_at(wl: Object) -> str:
    return api.annotation(wl, ASKED) or wl["metadata"]["creationTimestamp"]


def shrunk(workload: Workload, view: View, wl: Object, sizes: Sizes) -> dict[str, Any]:
    return request.manifest(workload, view, wl["metadata"]["name"], _annotations(wl), _spec(wl, sizes.kept))


def next_slice(workload: Workload, view: View, slices: Slices, sizes: Sizes) -> dict[str, Any]:
    current = slices.current["metadata"]
    name = f"{request.base_name(workload)}-{digest(current['uid'], 5)}"
    totals = {name: count + sizes.extra.get(name, 0) for name, count in sizes.kept.items()}
    annotations = _annotations(slices.current) | {
        ASKED: _asked_at(slices.next) if slices.next and api.counts(slices.next) == totals else timestamp(view.now),
        api.REPLACES: f"{workload.namespace}/{current['name']}",
        REFUSED: json.dumps(sizes.refused, sort_keys=True),
    }
    return request.manifest(workload, view, name, annotations, _spec(slices.current, totals))


def _annotations(wl: Object) -> dict[str, str]:
    """Those that this plugin set."""
    ours = (api.ELASTIC, api.REPLACES, REFUSED, ASKED, request.PROVISIONING_PREFIX)
    return {key: text for key, text in dig(wl, "metadata.annotations", {}).items() if key.startswith(ours)}


def _spec(wl: Object, counts: Mapping[str, int]) -> dict[str, Any]:
    """The Workload's own spec with other counts, since Kueue lets nothing else change. `active` is its users'."""
    spec = {key: value for key, value in wl["spec"].items() if key != "active"}
    return spec | {"podSets": [{**entry, "count": counts[entry["name"]]} for entry in spec["podSets"]]}
