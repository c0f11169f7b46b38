"""Plugins' settings that come from Secrets. The config only names the Secret, which the operator's pod mounts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, create_model

from rayop.config.settings import Config
from rayop.errors import UserError

FOLDER = Path("/etc/rayop-secrets")
"""It holds a file NAME/KEY for each key of a Secret that a setting names."""
FORM = "{secretKeyRef: {name: NAME, key: KEY}}"
_PATTERNS = {"name": r"[a-z0-9][-.a-z0-9]*", "key": r"(?!\.\.|\.$)[-.\w]+"}


@dataclass(frozen=True, order=True)
class SecretKey:
    name: str
    key: str

    @property
    def path(self) -> str:
        return f"{self.name}/{self.key}"


def references(config: Config) -> dict[tuple[str, str], SecretKey]:
    """By plugin and setting."""
    return {
        (plugin, setting): _parse(value, f"plugins.{plugin}.{setting}")
        for plugin, section in config.plugins.items()
        for setting, value in section.items()
        if is_reference(value)
    }


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "secretKeyRef" in value


def _parse(value: Mapping[str, Any], where: str) -> SecretKey:
    fields = value["secretKeyRef"]
    if len(value) > 1 or not isinstance(fields, dict) or fields.keys() != _PATTERNS.keys():
        raise UserError(f"{where}: write it as {FORM}")
    for field, pattern in _PATTERNS.items():
        if not (isinstance(fields[field], str) and re.fullmatch(pattern, fields[field], re.ASCII)):
            raise UserError(f"{where}: {fields[field]!r} cannot be a Secret's {field}")
    return SecretKey(**fields)


def with_secrets(config: Config, folder: Path = FOLDER) -> Config:
    """The config with each reference replaced by what it names. Never print or store the result."""
    plugins = {plugin: dict(section) for plugin, section in config.plugins.items()}
    for (plugin, setting), secret in references(config).items():
        where = f"plugins.{plugin}.{setting}: the key {secret.key} of the Secret {secret.name}"
        try:
            # A key that was made from a file usually ends in a line break, which no URL or token has.
            plugins[plugin][setting] = (folder / secret.path).read_text("utf-8").removesuffix("\n")
        except OSError as error:
            fix = "outside the operator's pod, write the value itself"
            raise UserError(f"{where} cannot be read at {error.filename} ({error.strerror}): {fix}") from None
        except UnicodeDecodeError:
            raise UserError(f"{where} is not UTF-8 text") from None
    return config.model_copy(update={"plugins": plugins}) if plugins else config


def secret_keys(model: type[BaseModel]) -> list[str]:
    """The settings that have one of pydantic's secret types, as the config file spells them."""
    return [field.alias or name for name, field in model.model_fields.items() if _is_secret(field.annotation)]


def _is_secret(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if isinstance(origin, type) and issubclass(origin, Secret | SecretStr | SecretBytes):
        return True
    return any(map(_is_secret, get_args(annotation)))


def validate(model: type[BaseModel], given: Mapping[str, Any]) -> BaseModel:
    """A plugin's settings. Commands on a user's machine read no Secret, so there a reference gives an empty value."""
    keys = {name: field.alias or name for name, field in model.model_fields.items()}
    unread = {name: key for name, key in keys.items() if is_reference(given.get(key))}
    if not unread:
        return model.model_validate(given)
    secrets = secret_keys(model)
    blanks: dict[str, Any] = {name: (Any, SecretStr("") if key in secrets else "") for name, key in unread.items()}
    lenient: type[BaseModel] = create_model(model.__name__, __base__=model, **blanks)
    return lenient.model_validate({key: value for key, value in given.items() if key not in unread.values()})
