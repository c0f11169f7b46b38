"""The options that several commands share, spelt as kubectl and `rayop run` spell them."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rayop.errors import UserError

if TYPE_CHECKING:
    from rayop.config.settings import Config
    from rayop.kube.kinds import Obj


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def _plugin_names(incomplete: str) -> list[str]:
    from importlib_metadata import entry_points

    return sorted(point.name for point in entry_points(group="rayop") if point.name.startswith(incomplete))


def _option(*flags: str, text: str, metavar: str = "NAME", **more: Any) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, show_default=False, **more)


Output = Annotated[Format | None, _option("--output", "-o", text="Print data, not text.", metavar="json|yaml")]
Namespace = Annotated[str | None, _option("--namespace", "-n", text="Default: the context's.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="List every namespace.")]
Selector = Annotated[str, _option("--selector", "-l", text="Only workloads with these labels.", metavar="KEY=VALUE")]
Kubeconfig = Annotated[str | None, _option(text="Default: $KUBECONFIG, then ~/.kube/config.", metavar="FILE")]
Context = Annotated[str | None, _option(text="The kubeconfig's context.")]
ConfigFile = Annotated[Path | None, _option(text="The operator's config file.", metavar="FILE")]
BatchScheduler = Annotated[str | None, _option(text="The placement plugin.", autocompletion=_plugin_names)]
Admission = Annotated[
    list[str] | None, _option(text="The admission plugins, in order.", metavar="A,B", autocompletion=_plugin_names)
]
Edit = Annotated[
    list[str] | None, _option(text="The edit plugins, in order.", metavar="A,B", autocompletion=_plugin_names)
]


def flags(batch_scheduler: str | None, admission: list[str] | None, edit: list[str] | None) -> dict[str, str]:
    """By config key. A flag for a list of plugins may be repeated, and then its values add up."""
    given = {
        "batchScheduler": batch_scheduler,
        "admission": ",".join(admission) if admission else None,
        "edit": ",".join(edit) if edit else None,
    }
    return {key: value for key, value in given.items() if value is not None}


def selects(selector: str) -> Callable[[Obj], bool]:
    """Whether an object matches a label selector."""
    from rayop.kube.selectors import label_terms

    try:
        terms = label_terms(selector)
    except ValueError as error:
        raise UserError(str(error)) from None
    return lambda obj: all(term.matches((obj["metadata"].get("labels") or {}).get(term.key)) for term in terms)


def settings(
    config: Path | None,
    batch_scheduler: str | None = None,
    admission: list[str] | None = None,
    edit: list[str] | None = None,
) -> Config:
    from rayop.config.settings import load_config

    return load_config(config, flags(batch_scheduler, admission, edit), os.environ)
