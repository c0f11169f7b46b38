"""A plugin whose every answer is checked against the rules that the hooks' docstrings state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from rayop.plugin.answer_checks import stray_limits
from rayop.plugin.answers import ChildEdit, Decision, PodEdit
from rayop.plugin.plugin import Plugin

T = TypeVar("T")
RAYS_OWN = "ray.io/"


class Audited(Plugin):
    """Raises AssertionError, which the operator's own handling of a failing plugin does not catch."""

    strict = True

    def ask(self, hook: str, expected: type[T], **arguments: Any) -> T | None:
        if not self.strict:
            return super().ask(hook, expected, **arguments)
        try:
            answer, again = (super(Audited, self).ask(hook, expected, **arguments) for _ in range(2))
            if hook == "explain_wait":
                super().ask(hook, expected, **{**arguments, "detailed": True})
        except Exception as error:
            raise AssertionError(str(error)) from error.__cause__
        if answer != again:
            raise AssertionError(f"plugin {self.name}: {hook} is not repeatable. It gave\n{answer}\nand then\n{again}")
        if isinstance(answer, Decision) and (stray := stray_limits(answer, arguments["workload"])):
            raise AssertionError(f"plugin {self.name}: {hook}: {stray}")
        if isinstance(answer, PodEdit):
            self._check_labels(hook, arguments["pod_set"].template["metadata"]["labels"], answer.labels, "")
        elif isinstance(answer, ChildEdit):
            self._check_labels(hook, arguments["child"].labels, answer.labels, answer.strip)
        return answer

    def _check_labels(self, hook: str, before: Mapping[str, str], changes: Mapping[str, str], strip: str) -> None:
        for key, value in before.items():
            stripped = bool(strip) and key.startswith(strip)
            if key.startswith(RAYS_OWN) and changes.get(key, None if stripped else value) != value:
                raise AssertionError(f"plugin {self.name}: {hook} changes or removes Ray's label {key}")
