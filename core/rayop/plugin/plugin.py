"""One loaded plugin. Every call goes through here, so that whatever it does ends as an answer or a PluginError."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import pluggy
from pydantic import BaseModel, ValidationError

from rayop.config import secret_settings
from rayop.config.settings import complaint, near
from rayop.errors import UserError
from rayop.kube.kinds import Kind
from rayop.plugin import hookspecs
from rayop.plugin.answer_checks import check_answer, stray_limits, with_plain_json
from rayop.plugin.answers import HOOK_API, Decision, Declaration
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.workload import Workload

T = TypeVar("T")
Guard = Callable[[str, str], AbstractContextManager[None]]
"""Wraps each call, given the names of the plugin and the hook. The operator uses it to time the calls."""

MAX_ERROR_CHARS = 1000
ROLES = ("edit", "admission", "placement", "observer")
HOOKS = tuple(name for name, spec in vars(hookspecs).items() if hasattr(spec, "rayop_spec"))
EDIT_HOOKS = ("declare", "add_metadata_to_pod", "add_metadata_to_child")


def storable(text: str) -> str:
    """An exception's text, made fit for a status: cut short, and without characters that JSON cannot hold."""
    return text[:MAX_ERROR_CHARS].encode(errors="replace").decode()


class PluginError(Exception):
    """A plugin failed. The text names it, for the status of the workloads that it holds."""

    def __init__(self, plugin: str, what: str, retry_after: float = 30) -> None:
        super().__init__(storable(f"plugin {plugin}: {what}"))
        self.plugin = plugin
        self.retry_after = retry_after
        """Seconds until the workload is decided again."""


def unguarded(plugin: str, hook: str) -> AbstractContextManager[None]:
    return contextlib.nullcontext()


class Plugin:
    def __init__(self, module: object, settings: Mapping[str, Any] | None = None, guard: Guard = unguarded) -> None:
        """Raises PluginError if `module` is no plugin for this rayop, and UserError if `settings` are wrong."""
        self.name = getattr(module, "__name__", type(module).__name__)  # for errors, until it has declared one
        self.guard = guard
        self._hooks = pluggy.PluginManager("rayop")
        self._hooks.add_hookspecs(hookspecs)
        self.declaration = self._declare(module)
        self.name = self.declaration.name
        # The version comes first: a plugin for another API would otherwise be refused for its hooks' names.
        self._check_declaration()
        self._register(module)
        self._check_role()
        self.warnings = [
            f"plugin {self.name}: {hook} is never called, since it lacks the decorator @hookimpl"
            for hook in HOOKS
            if hook not in (*self.hooks, "declare") and callable(getattr(module, hook, None))
        ]
        """Likely mistakes that do not stop it from loading."""
        self.settings = self._read_settings(settings or {})

    def _declare(self, module: object) -> Declaration:
        with self._calling("declare"):
            declare = getattr(module, "declare", None)
            declaration = declare() if declare else None
        if not isinstance(declaration, Declaration):
            raise PluginError(self.name, "it has no `declare` hook that returns a Declaration")
        return declaration

    def _register(self, module: object) -> None:
        try:
            self._hooks.register(module)
        except Exception as error:  # pluggy reads each of its attributes, which may run its code
            raise PluginError(self.name, f"its hooks cannot be loaded: {type(error).__name__}: {error}") from error
        for hook in self.hooks:
            implementations = getattr(self._hooks.hook, hook).get_hookimpls()
            if hook not in HOOKS and not all(each.optionalhook for each in implementations):
                hint = near(hook, HOOKS) or f"; the hooks are: {', '.join(HOOKS)}"
                raise PluginError(self.name, f"there is no hook named {hook}{hint}")
            answering = [each.function.__name__ for each in implementations if not (each.wrapper or each.hookwrapper)]
            if len(answering) > 1:
                fault = f"{' and '.join(answering)} each implement {hook}, and only one answer would count"
                raise PluginError(self.name, f"{fault}: make them one function, or two plugins")

    def _check_declaration(self) -> None:
        api = self.declaration.api
        if api != HOOK_API:
            fix = f"install a release of it that was built for version {HOOK_API}"
            raise PluginError(self.name, f"it was built for hook API {api}, and this rayop has {HOOK_API}: {fix}")
        all_are_kinds = all(isinstance(kind, Kind) for kind in self.kinds)
        if not all_are_kinds or not all(kind.namespaced for kind in self.declaration.owns):
            rule = "`owns` and `reads` must hold Kinds, and those that it owns must be namespaced"
            raise PluginError(self.name, rule)
        if any(kind not in self.declaration.owns for kind in self.declaration.optional):
            raise PluginError(self.name, "each kind in `optional` must be in `owns` too")

    def _check_role(self) -> None:
        role = self.declaration.role
        if role not in ROLES:
            raise PluginError(self.name, f"its role is {role!r}: use one of {', '.join(ROLES)}")
        if self.declaration.shares_out and role != "admission":
            raise PluginError(self.name, "only an admission plugin can declare `shares_out`")
        if "join_line" in self.hooks and not self.declaration.shares_out:
            raise PluginError(self.name, "it has the hook join_line, and did not declare `shares_out`")
        if "on_event" in self.hooks and role != "observer":
            raise PluginError(self.name, 'only an observer is told of events: declare role="observer"')
        if role == "observer" and (set(self.hooks) - {"declare"} != {"on_event"} or self.kinds):
            raise PluginError(self.name, "an observer has the hook on_event and no other, and declares no kind")
        if role != "edit":
            return
        beyond_edits = [hook for hook in self.hooks if hook not in EDIT_HOOKS]
        if self.declaration.owns:
            beyond_edits.append("`owns`")
        if beyond_edits:
            fault = f"an edit plugin only changes pods and children, and it has {', '.join(beyond_edits)}"
            raise PluginError(self.name, f"{fault}: make it an admission plugin")

    def _read_settings(self, given: Mapping[str, Any]) -> BaseModel:
        model = self.declaration.settings
        try:
            return secret_settings.validate(model, given)
        except ValidationError as errors:
            may_quote = not secret_settings.secret_keys(model)
            faults = (complaint(error, model, may_quote) for error in errors.errors())
            raise UserError(f"plugins.{self.name}: {'; '.join(faults)}") from None

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return (*self.declaration.owns, *self.declaration.reads)

    @property
    def scheduler_name(self) -> str:
        return getattr(self.settings, "scheduler_name", None) or self.declaration.scheduler_name

    @functools.cached_property
    def hooks(self) -> tuple[str, ...]:
        """The names of the hooks that it implements."""
        return tuple(name for name, caller in vars(self._hooks.hook).items() if caller.get_hookimpls())

    def ask(self, hook: str, expected: type[T], **arguments: Any) -> T | None:
        """Call a hook. None if the plugin lacks it or has no answer; PluginError if it fails or answers nonsense."""
        if hook not in self.hooks:
            return None
        with self._calling(hook):
            answer: T | None = getattr(self._hooks.hook, hook)(settings=self.settings, **arguments)
            if answer is not None:
                answer = with_plain_json(answer)
                check_answer(answer, expected)
        if isinstance(answer, Decision):
            return cast(T, self._checked_decision(answer, arguments["workload"]))
        return answer

    def _checked_decision(self, decision: Decision, workload: Workload) -> Decision:
        if decision.request is not None and "call_scheduler" not in self.hooks:
            raise PluginError(self.name, "it answered with a `request`, and has no hook call_scheduler to send it")
        # Only a warning: a limit may be for a group that the user has just removed, or that other workloads have.
        if stray := stray_limits(decision, workload):
            return dataclasses.replace(decision, warnings=[*decision.warnings, stray])
        return decision

    def call_scheduler(self, request: Mapping[str, Any]) -> Any:
        """The hook's coroutine, for the shell to run."""
        return self._hooks.hook.call_scheduler(request=request, settings=self.settings)

    def on_event(self, event: WorkloadEvent) -> Any:
        """As `call_scheduler`."""
        return self._hooks.hook.on_event(event=event, settings=self.settings)

    @contextlib.contextmanager
    def _calling(self, hook: str) -> Any:
        try:
            with self.guard(self.name, hook):
                yield
        except (PluginError, KeyboardInterrupt):
            raise
        except BaseException as error:  # a plugin may even call sys.exit
            raise PluginError(self.name, f"{hook} failed: {type(error).__name__}: {error}") from error
