"""Checks the types inside a hook's answer. Dataclasses check nothing, and nonsense must not get as far as a write."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from rayop.api import names
from rayop.config.settings import near
from rayop.kube.frozen import FrozenDict
from rayop.kube.kinds import dig
from rayop.kube.quantity import Quantity, Resources
from rayop.plugin.answers import ChildEdit, Decision, Ensure, Intent, PatchStatus, PodEdit, Replace, Verdict, Wait
from rayop.plugin.labels import EACH_REPLICA
from rayop.plugin.lines import Place
from rayop.plugin.queues import Queue, QueueEntry, Queues
from rayop.plugin.workload import Workload

MAX_RECHECK_SECONDS = 1e9
NAME_RULE = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or a digit at each end"


def with_plain_json(answer: Any) -> Any:
    """The answer with dicts and lists in place of any other mappings and sequences in its objects."""
    if isinstance(answer, Decision) and answer.intents and _is_list_of(answer.intents, Intent):
        return dataclasses.replace(answer, intents=[_with_plain_objects(intent) for intent in answer.intents])
    if isinstance(answer, PodEdit) and (answer.tolerations or answer.spec):
        return dataclasses.replace(answer, tolerations=_plain(answer.tolerations), spec=_plain(answer.spec))
    return answer


def _with_plain_objects(intent: Intent) -> Intent:
    if isinstance(intent, PatchStatus):
        intent = dataclasses.replace(intent, status=_plain(intent.status))
    is_from_view = isinstance(intent.obj, FrozenDict)
    return intent if is_from_view else dataclasses.replace(intent, obj=_plain(intent.obj))


def _plain(value: object) -> Any:
    def convert(item: Any) -> object:
        if isinstance(item, Quantity):
            return str(item)
        return dataclasses.asdict(item) if dataclasses.is_dataclass(item) and not isinstance(item, type) else dict(item)

    return orjson.loads(orjson.dumps(value, default=convert, option=orjson.OPT_PASSTHROUGH_DATACLASS))


def check_answer(answer: object, expected: type) -> None:
    """Raises TypeError or ValueError, naming the field at fault."""
    if not isinstance(answer, expected):
        raise TypeError(f"it returned a {type(answer).__name__}, not a {expected.__name__}")
    if isinstance(answer, Queues):
        _check_queues(answer)
        return  # it is never sent
    if isinstance(answer, Decision):
        _check_decision(answer)
    elif isinstance(answer, PodEdit):
        _check_text_maps(answer.labels, answer.annotations, answer.node_selector)
        named = [answer.scheduler_name, answer.priority_class]
        _require("names and gates", "text", _is_list_of(named, str) and _is_list_of(answer.gates, str))
        _require("tolerations", "a list of dicts", _is_list_of(answer.tolerations, dict))
        _require("spec", "a dict", isinstance(answer.spec, dict))
        _check_labels("label", {key: value.replace(EACH_REPLICA, "0") for key, value in answer.labels.items()})
        _check_labels("node selector", answer.node_selector)
        _check_keys("annotation", map(str.lower, answer.annotations))
        _require("names and gates", "text", _is_list_of(answer.without_gates, str))
        _check_keys("gate", answer.gates)
    elif isinstance(answer, ChildEdit):
        _check_text_maps(answer.labels, answer.annotations)
        _require("names and gates", "text", isinstance(answer.strip, str))
        _check_labels("label", answer.labels)
        _check_keys("annotation", map(str.lower, answer.annotations))
    elif isinstance(answer, Place):
        _require("line", "text", isinstance(answer.line, str))
        is_numbers = isinstance(answer.order, tuple) and _is_list_of(answer.order, int | float)
        _require("order", "a tuple of numbers", is_numbers and not any(map(math.isnan, answer.order)))
    elif isinstance(answer, Wait):
        texts = [answer.message, answer.advice, *answer.details]
        _require("message, advice and details", "text", _is_list_of(texts, str))
        _require("refused", "a list of pod sets' names", _is_list_of(answer.refused, str))
    orjson.dumps(answer, default=dict)  # raises for anything that could not be sent as JSON


def stray_limits(decision: Decision, workload: Workload) -> str:
    """Names a limit that is for no pod set and looks meant for one. Empty if there is none.

    Beside a limit for each pod set, one with quite another name is for a group that only other workloads have."""
    if not decision.limits:
        return ""
    present = [pod_set.name for pod_set in workload.pod_sets]
    for name in decision.limits:
        if name in (*present, names.HEAD_GROUP, names.SUBMITTER_GROUP):
            continue
        hint = near(name, present)
        if hint or any(each not in decision.limits for each in present):
            hint = hint or f"; they are: {', '.join(present)}"
            return f"its `limits` name {name}, which is not one of the workload's pod sets{hint}"
    return ""


def _check_decision(decision: Decision) -> None:
    _require("intents", "a list of intents", _is_list_of(decision.intents, Intent))
    _require("verdict", "a Verdict", isinstance(decision.verdict, Verdict))
    _require("reason", "given", isinstance(decision.reason, str))
    if decision.verdict is not Verdict.PROCEED:
        _require("reason", "given", bool(decision.reason))
    _check_text_maps(decision.labels)
    _check_labels("label", decision.labels)
    _require("queue", "text", isinstance(decision.queue, str))
    for limit in (decision.limits or {}).values():
        _require("limits", "counts", type(limit) is int and limit >= 0)
    _require("warnings", "a list of text", _is_list_of(decision.warnings, str))
    if decision.recheck_after is not None:
        _require("recheck_after", "a positive number", 0 < decision.recheck_after < MAX_RECHECK_SECONDS)
    for intent in decision.intents:
        parts = [intent.obj, getattr(intent, "status", {})]
        _require("an intent's object and status", "dicts", _is_list_of(parts, dict))
        if isinstance(intent, Ensure | Replace) and isinstance(labels := dig(intent.obj, "metadata.labels"), dict):
            given = {key: value for key, value in labels.items() if value is not None}
            _check_text_maps(given)
            _check_labels("label", given)


def _check_queues(queues: Queues) -> None:
    _require("items", "a list of Queues", _is_list_of(queues.items, Queue))
    for queue in queues.items:
        _require("a queue's name", "text", isinstance(queue.name, str))
        sizes_are_resources = isinstance(queue.quota, Resources) and isinstance(queue.used, Resources | None)
        _require("quota and used", "Resources", sizes_are_resources)
        _require("entries", "a list of QueueEntries", _is_list_of(queue.entries, QueueEntry))
        for entry in queue.entries:
            _require("owner and priority_class", "text", _is_list_of([entry.owner, entry.priority_class], str))
            _require("waiting", "Resources", isinstance(entry.waiting, Resources))
            _require("since", "a number", isinstance(entry.since, int | float))
            _require("priority", "a whole number", isinstance(entry.priority, int | None))


def _check_text_maps(*maps: Mapping[str, str]) -> None:
    for mapping in maps:
        _require("labels, annotations and selectors", "text", _is_list_of([*mapping, *mapping.values()], str))


def _check_labels(what: str, labels: Mapping[str, str]) -> None:
    _check_keys(what, labels)
    for key, value in labels.items():
        if not names.LABEL_VALUE.fullmatch(value):
            raise ValueError(
                f"the {what} {key} cannot be {value!r}: use {NAME_RULE}. `rayop.dns_label` makes any text fit"
            )


def _check_keys(what: str, keys: Iterable[str]) -> None:
    for key in keys:
        if not names.LABEL_KEY.fullmatch(key):
            raise ValueError(f"no {what} can be named {key!r}: use an optional `domain/`, then {NAME_RULE}")


def _is_list_of(items: object, item_type: Any) -> bool:
    return isinstance(items, (list, tuple)) and all(map(isinstance, items, itertools.repeat(item_type)))


def _require(field: str, must_be: str, satisfied: bool) -> None:
    if not satisfied:
        raise TypeError(f"{field} must be {must_be}")
