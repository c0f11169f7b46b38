"""Reads what the running code offers, in the form in which `offered.py` lists what was released."""

import dataclasses
import enum
import inspect

import typer

import rayop
import rayop.testing
from rayop.cli import build
from rayop.config.settings import KUBERAY_VARIABLES, Config, scalar_keys, variable
from rayop.plugin import hookspecs

MODULES = (rayop, rayop.testing)


def names():
    return {module.__name__: " ".join(module.__all__) for module in MODULES}


def exported():
    return {name: getattr(module, name) for module in MODULES for name in module.__all__}


def members():
    """Each public class's fields, methods and properties."""
    found = {}
    for name, cls in exported().items():
        if inspect.isclass(cls) and cls.__module__.startswith("rayop"):
            fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
            own = [key for base in cls.__mro__ if base.__module__.startswith("rayop") for key in vars(base)]
            found[name] = " ".join(key for key in dict.fromkeys([*fields, *own]) if not key.startswith("_"))
    return found


def callables():
    """Public functions, constructors, methods and hooks, by name."""
    found = {f"hook {name}": value for name, value in vars(hookspecs).items() if hasattr(value, "rayop_spec")}
    classes = members()
    for name, value in exported().items():
        if inspect.isfunction(value):
            found[name] = value
        elif name in classes and not issubclass(value, enum.Enum | rayop.Settings):
            if inspect.isfunction(value.__init__):
                found[name] = value
            for key in classes[name].split():
                if inspect.isroutine(member := getattr(value, key, None)):
                    found[f"{name}.{key}"] = member
    return found


def parameters(function):
    """As Python writes them, without types or values: `a b= * c` has an optional `b` and a keyword-only `c`."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        words.append(stars + parameter.name + ("" if parameter.default is parameter.empty else "="))
    return " ".join(words)


def flags(command=None, path="rayop"):
    command = command or typer.main.get_command(build())
    spellings = [spelling for option in command.params for spelling in (*option.opts, *option.secondary_opts)]
    found = {path: " ".join(spelling for spelling in spellings if spelling.startswith("-"))}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= flags(subcommand, f"{path} {name}")
    return found


def config():
    return {
        "keys": " ".join(field.alias for field in Config.model_fields.values()),
        "variables": " ".join([*KUBERAY_VARIABLES, *map(variable, scalar_keys())]),
    }
