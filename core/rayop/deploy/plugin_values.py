"""The Helm values that install a plugin and make it active, from what it declares."""

from __future__ import annotations

from rayop.config.secret_settings import secret_keys
from rayop.config.settings import near
from rayop.deploy import rbac
from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.plugin.answers import Declaration
from rayop.plugin.registry import installed

ROLE_KEYS = {"admission": "admission", "edit": "edit", "observer": "observers"}
"""The value that lists the active plugins of each role. There is only one default placement plugin."""


def declaration_of(name: str) -> Declaration:
    """Without its settings, which the user has yet to write."""
    points = installed()
    if name not in points:
        raise UserError(f"there is no plugin named {name!r} here{near(name, points)}: install it with pip first")
    try:
        declaration = points[name].load().declare()
    except Exception as error:
        raise UserError(f"plugin {name} does not load: {type(error).__name__}: {error}") from None
    if not isinstance(declaration, Declaration):
        raise UserError(f"plugin {name}: its `declare` hook returns no Declaration")
    return declaration


def _needs(declaration: Declaration) -> Obj:
    """What the chart must know of a plugin."""
    rights = list(rbac.plugin_needs(declaration))
    return {
        "rules": rbac.rules(right for right in rights if right.namespaced),
        "clusterRules": rbac.rules(right for right in rights if not right.namespaced),
        "secretSettings": secret_keys(declaration.settings),
    }


def values(name: str, requirement: str = "", image: str = "") -> Obj:
    """With neither a requirement nor an image, they name the release that is installed here."""
    declaration = declaration_of(name)
    distribution = installed()[name].dist
    assert distribution
    name = declaration.name
    source = {"image": image} if image else {"pip": requirement or f"{distribution.name}=={distribution.version}"}
    result: Obj = {"installPlugins": {name: source | {key: need for key, need in _needs(declaration).items() if need}}}
    if declaration.role == "placement":
        result["batchScheduler"] = {"name": name}
    else:
        result[ROLE_KEYS[declaration.role]] = [name]
    secrets = [key for key in required_settings(declaration) if key in secret_keys(declaration.settings)]
    if secrets:
        result["plugins"] = {name: {key: {"secretKeyRef": {"name": f"rayop-{name}", "key": key}} for key in secrets}}
    return result


def required_settings(declaration: Declaration) -> list[str]:
    return [field.alias or name for name, field in declaration.settings.model_fields.items() if field.is_required()]
