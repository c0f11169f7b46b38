"""`rayop new-plugin`: writes a distribution for a new plugin from the files in plugin_template."""

from __future__ import annotations

import re
import string
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rayop.errors import UserError

FILES = {
    "pyproject.toml.tmpl": "pyproject.toml",
    "Dockerfile.tmpl": "Dockerfile",
    "$role/README.md.tmpl": "README.md",
    "$role/plugin.py.tmpl": "$module/__init__.py",
    "py.typed.tmpl": "$module/py.typed",
    "$role/test_plugin.py.tmpl": "tests/test_plugin.py",
}


class Role(StrEnum):
    PLACEMENT = "placement"
    ADMISSION = "admission"
    EDIT = "edit"


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the config file will call the plugin.")],
    role: Annotated[
        Role, typer.Option(help="It says where pods go, or when a workload starts, or it only edits pods.")
    ] = Role.PLACEMENT,
) -> None:
    """Write the folder rayop-NAME: a working plugin with its settings, README and tests."""
    from importlib import metadata, resources

    from rayop.plugin.answers import HOOK_API
    from rayop.plugin.registry import NO_PLUGIN

    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 63:
        raise UserError(
            f"{name!r} cannot name a plugin: start with a letter, and use up to 63 lower-case letters, digits and "
            "single hyphens, as in fair-share"
        )
    if name in NO_PLUGIN:
        raise UserError(f"the name {name!r} means that no plugin is used: choose another")
    major, minor = map(int, metadata.version("rayop").split(".")[:2])
    next_breaking = f"{major + 1}" if major else f"0.{minor + 1}"
    values = {
        "name": name,
        "role": role.value,
        "module": "rayop_" + name.replace("-", "_"),
        "Name": name.title().replace("-", ""),
        "api": HOOK_API,
        "versions": f">={major}.{minor},<{next_breaking}",
    }
    folder, templates = Path(f"rayop-{name}"), resources.files("rayop.cli") / "plugin_template"
    try:
        folder.mkdir()
        for source, target in FILES.items():
            path = folder / string.Template(target).substitute(values)
            path.parent.mkdir(exist_ok=True)
            template = templates.joinpath(string.Template(source).substitute(values)).read_text("utf-8")
            path.write_text(string.Template(template).substitute(values), "utf-8")
    except FileExistsError:
        raise UserError(f"{folder} already exists: move it away, or choose another name") from None
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote {folder}. Install and test it:\n\n    pip install -e './{folder}[test]'\n    pytest {folder}\n")
    choice = f"batchScheduler: {name}" if role is Role.PLACEMENT else f"{role}: [{name}]"
    print(f"Then choose it in rayop's config file:\n\n    {choice}\n")
    print(f"Or print the Helm values that install and choose it:\n\n    rayop plugins --values {name}")
