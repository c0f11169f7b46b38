"""What plugins add to the operator's pod: init containers that install them, and the Secrets of their settings."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rayop.config import secret_settings
from rayop.config.settings import Config
from rayop.deploy.plugin_values import declaration_of
from rayop.errors import UserError
from rayop.kube.kinds import Obj

FOLDER = Path("/var/lib/rayop/plugins")
"""An emptyDir. It holds `image-N`, a copy of each image's wheels, and SITE."""
SITE = "site-packages"
WHEELS = "/wheels"
"""Where a plugin's image has its wheels."""


def check_secrets(config: Config) -> None:
    """Refuse a config whose ConfigMap would show a secret, even one of a plugin that is not active."""
    for name, section in config.plugins.items():
        for key in secret_settings.secret_keys(declaration_of(name).settings):
            if section.get(key) is not None and not secret_settings.is_reference(section[key]):
                fix = f"put it in a Secret, and write {secret_settings.FORM}"
                raise UserError(f"plugins.{name}.{key} is a secret, which the ConfigMap would show: {fix}")


def mount_secrets(pod: Obj, config: Config) -> None:
    if not (secrets := sorted(set(secret_settings.references(config).values()))):
        return
    sources = [{"secret": {"name": each.name, "items": [{"key": each.key, "path": each.path}]}} for each in secrets]
    pod["volumes"].append({"name": "secrets", "projected": {"sources": sources}})
    mount = {"name": "secrets", "mountPath": str(secret_settings.FOLDER), "readOnly": True}
    pod["containers"][0]["volumeMounts"].append(mount)


def add_installers(pod: Obj, requirements: Sequence[str], images: Sequence[str]) -> None:
    (operator,) = pod["containers"]
    mount = {"name": "plugins", "mountPath": str(FOLDER)}

    def init_container(name: str, image: str, command: list[str], mounts: list[Obj]) -> Obj:
        return {
            "name": name,
            "image": image,
            "command": command,
            **{key: operator[key] for key in ("imagePullPolicy", "resources", "securityContext")},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": mounts,
        }

    copiers = [
        init_container(f"plugin-image-{n}", image, ["cp", "-Rf", f"{WHEELS}/.", f"{FOLDER}/image-{n}"], [mount])
        for n, image in enumerate(images)
    ]
    command = ["python", "-m", "rayop.deploy.plugin_installer", *requirements]
    installer = init_container("install-plugins", operator["image"], command, [*operator["volumeMounts"], mount])
    pod["initContainers"] = [*copiers, installer]
    pod["volumes"].append({"name": "plugins", "emptyDir": {}})
    operator["volumeMounts"].append(mount | {"readOnly": True})
    operator["env"] = [{"name": "PYTHONPATH", "value": str(FOLDER / SITE)}]
