"""The arithmetic of spans: what pods held between two moments, and which have gone since they were last seen."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson

from rayop.cache.pod_index import PodIndex, Span
from rayop.kube.quantity import Resources
from rayop.plugin.requests import pod_requests
from rayop.workload.usage.ledger import Amounts

Spans = Mapping[Span, int]
"""How many pods have each."""
_SAME_POD: tuple[Callable[[Span], Hashable], ...] = (lambda span: (span.sizing, span.placed), lambda span: span.placed)
"""What a pod's span keeps when the pod finishes, and when it is resized."""


class Stretch(NamedTuple):
    """An amount that was held between two moments."""

    size: Resources
    start: float
    end: float


@functools.lru_cache(maxsize=1024)
def size_of(sizing: str) -> Resources:
    """What a pod requests, as the API server admitted it."""
    return pod_requests(orjson.loads(sizing))


def spans_of(pod_indexes: Iterable[PodIndex]) -> Spans:
    """A copy. It costs by the seconds in which pods were placed, and not by the pods."""
    spans: dict[Span, int] = {}
    for pod_index in pod_indexes:
        spans |= {span: spans.get(span, 0) + count for span, count in pod_index.spans.items()}
    return spans


def total_size(spans: Spans, counts: Callable[[Span], bool]) -> Resources:
    pods: Counter[str] = Counter()
    for span, count in spans.items():
        if counts(span):
            pods[span.sizing] += count
    return sum((size_of(sizing) * count for sizing, count in pods.items()), Resources())


def stretches(spans: Spans, now: float) -> Iterator[Stretch]:
    """A pod that is still there holds its share until `now`."""
    for span, count in spans.items():
        yield Stretch(size_of(span.sizing) * count, span.placed, min(span.ended or now, now))


def departed(before: Spans, after: Spans) -> Spans:
    """The spans of the pods that have left no trace."""
    if before.items() <= after.items():
        return {}
    gone, come = Counter(before) - Counter(after), Counter(after) - Counter(before)
    for same_pod in _SAME_POD:
        changed: dict[Hashable, list[Span]] = {}
        for span in come.elements():
            changed.setdefault(same_pod(span), []).append(span)
        for span in list(gone.elements()):
            if candidates := changed.get(same_pod(span)):
                gone[span] -= 1
                come[candidates.pop()] -= 1
    return +gone


def held_between(held: Iterable[Stretch], start: float, end: float) -> Amounts:
    amounts: Amounts = {}
    for stretch in held:
        if (seconds := min(stretch.end, end) - max(stretch.start, start)) > 0:
            for resource, amount in stretch.size.items():
                amounts[resource] = amounts.get(resource, 0) + float(amount) * seconds
    return amounts
