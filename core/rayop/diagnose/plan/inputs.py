"""Turns the documents that `plan` is given into the objects that the API server would store, and says what is wrong."""

from __future__ import annotations

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from rayop.api import kinds, names, shapes
from rayop.cache.tables import LAST_APPLIED
from rayop.config.documents import Document
from rayop.config.settings import Config, near
from rayop.diagnose.findings import Finding, Level
from rayop.diagnose.plan.pod_rules import why_annotations_are_too_large
from rayop.diagnose.plan.templates import template_mistakes
from rayop.kinds import KINDS
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.quantity import Quantity
from rayop.plugin.registry import Plugins
from rayop.reconcile.problems import Path, Problem, problem_of, unknown_fields
from rayop.wording import field_name

MAX_SHAPE_ERRORS = 20
TOP_LEVEL_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
SIZE = re.compile(r"[\document.]+\s*[KMGTP]i?B?", re.IGNORECASE)
SHARED_LABELS = (names.GANG, names.PRIORITY_CLASS)
"""Labels that belong to no one scheduler."""


class _Metadata(shapes.Metadata):
    namespace: str = ""
    generate_name: str = ""
    owner_references: list[Obj] = []


class _Limit(shapes.Shape):
    min: dict[str, shapes.Amount] = {}
    max: dict[str, shapes.Amount] = {}
    default: dict[str, shapes.Amount] = {}
    default_request: dict[str, shapes.Amount] = {}


class _Spec(shapes.Shape):
    limits: list[_Limit] = []


class _Overhead(shapes.Shape):
    pod_fixed: dict[str, shapes.Amount] = {}


class _Object(shapes.Shape):
    metadata: _Metadata
    spec: Obj = {}
    overhead: _Overhead | None = None


class _LimitRange(shapes.Shape):
    metadata: _Metadata
    spec: _Spec | None = None


@dataclass
class Item:
    kind: Kind
    obj: Obj
    document: Document

    def finding(self, level: Level, problem: Problem) -> Finding:
        return Finding(level, self.document.where(*problem.path), f"{field_name(problem.path)}: {problem.text}")


def context_kinds(plugins: Plugins) -> list[Kind]:
    """The kinds that people write and decisions read: queues and the like."""
    read = (kind for plugin in plugins for kind in plugin.declaration.reads if kind.name not in ("Pod", "Event"))
    return list(dict.fromkeys([*kinds.POD_DEFAULTS, *read]))


class Inputs:
    """`workloads` and `context` hold only objects that are free of errors."""

    def __init__(self, documents: Sequence[Document], namespace: str, config: Config, plugins: Plugins) -> None:
        self.workloads: list[Item] = []
        self.context: list[Item] = []
        self.findings: list[Finding] = []
        self._namespace, self._config = namespace, config
        known_kinds = [*(row.kind for row in KINDS.values()), *context_kinds(plugins)]
        self._known = {(kind.group, kind.name): kind for kind in known_kinds}
        self._seen: dict[tuple[Kind, str, str], Document] = {}
        self._present = {(document.data["kind"], str(dig(document.data, "metadata.name"))) for document in documents}
        for document in documents:
            if kind := self._identify(document):
                item = Item(kind, _without_nulls(document.data), document)
                found = [item.finding(level, problem) for level, problem in self._admit(item)]
                self.findings += found

    def _identify(self, document: Document) -> Kind | None:
        api, name = document.data["apiVersion"], document.data["kind"]
        group, _, version = api.rpartition("/")
        kind = self._known.get((group, name))
        if name in KINDS and (kind is None or version not in ("v1", "v1alpha1")):
            text = f"apiVersion: a {name} is in ray.io/v1, not {api}"
            self.findings.append(Finding("error", document.where("apiVersion"), text))
            return None
        if group == "ray.io" and not kind:
            text = f"kind: ray.io has no {name}{near(name, KINDS)}"
            self.findings.append(Finding("error", document.where("kind"), text))
        elif not kind and (meant := [known for known in self._known.values() if _resembles(known, group, name)]):
            text = f"kind: this {name} of {api} is skipped; did you mean {meant[0].name} of {meant[0].api_version}?"
            self.findings.append(Finding("warning", document.where("kind"), text))
        return kind

    def _admit(self, item: Item) -> Iterator[tuple[Level, Problem]]:
        obj, is_workload = item.obj, item.kind.name in KINDS
        if problems := list(_shape_problems(item)):
            yield from (("error", problem) for problem in problems)
            return
        references = obj["metadata"].get("ownerReferences", ())
        owners = {(str(reference.get("kind")), str(reference.get("name"))) for reference in references}
        if is_workload and owners & self._present:
            return  # `kubectl get` lists a job's cluster beside the job, which will make it again
        self._make_new(item)
        meta = obj["metadata"]
        first = self._seen.setdefault((item.kind, meta.get("namespace", ""), meta["name"]), item.document)
        if first is not item.document:
            text = f"{item.kind.name} {meta['name']} is also at {first.where()}: rename or remove one"
            yield "error", Problem(("metadata", "name"), text)
            return
        found = list(self._validate(obj) if is_workload else _bad_amounts(obj.get("spec"), ("spec",)))
        found += _annotation_size_problems(obj)
        if all(level != "error" for level, _ in found):
            accepted = self.workloads if is_workload else self.context
            accepted.append(item)
        yield from found

    def _make_new(self, item: Item) -> None:
        """Give it a name and a namespace, and drop what it carries from a cluster that it was exported from."""
        obj, given = item.obj, item.obj["metadata"]
        meta = {key: given[key] for key in ("labels", "annotations") if key in given}
        for key in (LAST_APPLIED, *names.OF_ONE_OBJECT):
            meta.get("annotations", {}).pop(key, None)
        meta["name"] = given.get("name") or (given["generateName"] + self._suffix(given["generateName"]))
        if item.kind.namespaced:
            meta["namespace"] = given.get("namespace") or self._namespace
        obj["metadata"] = meta
        obj["apiVersion"] = item.kind.api_version
        obj.pop("status", None)

    def _suffix(self, prefix: str) -> str:
        """Stands for the five letters that the API server draws."""
        earlier = sum(name.startswith(prefix) for _, _, name in self._seen)
        return str(earlier or "").rjust(5, "x")

    def _validate(self, obj: Obj) -> Iterator[tuple[Level, Problem]]:
        """Unknown fields are reported and removed, so that what is left can be checked too."""
        read = KINDS[obj["kind"]].read
        for key in [key for key in obj if key not in TOP_LEVEL_FIELDS]:
            fix = near(key, TOP_LEVEL_FIELDS) or "; check its indentation"
            yield "warning", Problem((key,), f"there is no such field{fix}")
            del obj[key]
        spec, _ = read(obj, self._config)
        for problem, value in list(unknown_fields(spec)):
            parent: Any = obj
            for step in problem.path[:-1]:
                parent = parent[step]
            del parent[problem.path[-1]]
            yield "error" if value else "warning", problem
        _, problems = read(obj, self._config)
        yield from (("error", problem) for problem in problems)
        if not problems:
            yield from template_mistakes(obj["spec"])


def _resembles(kind: Kind, group: str, name: str) -> bool:
    def close(given: str, known: str) -> bool:
        return bool(
            difflib.get_close_matches(unicodedata.normalize("NFKC", given).lower(), [known.lower()], cutoff=0.85)
        )

    return close(group, kind.group) and close(name, kind.name)


def _without_nulls(value: Any) -> Any:
    """Also unshares what anchors share."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _shape_problems(item: Item) -> Iterator[Problem]:
    model = _LimitRange if item.kind is kinds.LIMIT_RANGE else _Object
    try:
        meta = model.model_validate(item.obj).metadata
    except ValidationError as errors:
        for error in errors.errors()[:MAX_SHAPE_ERRORS]:
            yield problem_of(error, model)
        return
    if not meta.name and not meta.generate_name:
        yield Problem(("metadata", "name"), "it is missing: set it, or generateName")
    for key, value in meta.labels.items():
        if not names.LABEL_KEY.fullmatch(key) or not names.LABEL_VALUE.fullmatch(value):
            rule = "use at most 63 letters, digits, dashes, dots and underscores"
            yield Problem(("metadata", "labels", key), f"{value[:80]!r} under this key is not a valid label: {rule}")


def _annotation_size_problems(obj: Obj) -> Iterator[tuple[Level, Problem]]:
    path, annotations = ("metadata", "annotations"), dig(obj, "metadata.annotations", {})
    if too_large := why_annotations_are_too_large(annotations):
        yield "error", Problem(path, too_large)
    elif why_annotations_are_too_large({**annotations, LAST_APPLIED: json.dumps(obj, separators=(",", ":"))}):
        text = "`kubectl apply` would add a copy of the object that does not fit: pass it --server-side"
        yield "warning", Problem(path, text)


def _bad_amounts(value: Any, path: Path) -> Iterator[tuple[Level, Problem]]:
    """Only a plugin knows its queue's fields, so go by what looks like an amount."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bad_amounts(item, (*path, key))
    elif path[-1] in ("cpu", "memory") or (path[-1] != "name" and SIZE.fullmatch(str(value))):
        try:
            Quantity.parse(value)
        except ValueError as error:
            yield "error", Problem(path, str(error))


def label_mistakes(item: Item, active: Iterable[str], everything: Plugins) -> Iterator[Finding]:
    """`active` names the plugins that serve this workload."""
    for key in dig(item.obj, "metadata.labels", {}):
        if text := _label_mistake(key, active, everything):
            yield item.finding("warning", Problem(("metadata", "labels", key), text))


def _label_mistake(key: str, active: Iterable[str], everything: Plugins) -> str:
    if key in SHARED_LABELS:
        if any(plugin.name in active and key in plugin.declaration.labels for plugin in everything):
            return ""
        if any(plugin.name in active and plugin.declaration.role == "placement" for plugin in everything):
            return ""
        return "it has no effect, since no batch scheduler is active: pass --batch-scheduler"
    readers = [plugin for plugin in everything if key in plugin.declaration.labels]
    if readers and not any(plugin.name in active for plugin in readers):
        role = readers[0].declaration.role
        flag = "--batch-scheduler" if role == "placement" else f"--{role}"
        return f"this label is for {readers[0].name}, which is not active: pass {flag} {readers[0].name}"
    known = {names.SCHEDULER, *SHARED_LABELS, *(label for plugin in everything for label in plugin.declaration.labels)}
    if key not in known and (close := difflib.get_close_matches(key, known, n=1, cutoff=0.8)):
        return f"no scheduler reads this label; did you mean {close[0]}?"
    return ""
