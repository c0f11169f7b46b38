"""Finds the volume from which a group's Ray reads its token, if that is in a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePosixPath

from rayop.kinds.cluster.spec import GroupSpec
from rayop.kube.kinds import Obj, dig

USUAL_FILE = ".ray/auth_token"
"""In the home folder, which only the image knows."""
SAME_IN_EVERY_POD = ("secret", "configMap", "projected", "csi")


@dataclass(frozen=True)
class TokenFile:
    path: PurePosixPath
    mount: Obj
    volume: Obj

    @staticmethod
    def of(group: GroupSpec) -> TokenFile | None:
        """None unless it is on a volume that would hold the same file in another pod."""
        mounts = group.containers[0].get("volumeMounts", ())
        path = PurePosixPath(dig(group.env("RAY_AUTH_TOKEN_PATH"), "value") or _usual_path(mounts))
        holding = [mount for mount in mounts if path.is_relative_to(mount["mountPath"])]
        if not holding:
            return None
        innermost = max(holding, key=lambda mount: len(mount["mountPath"]))
        for volume in dig(group.template, "spec.volumes", ()):
            if volume["name"] == innermost["name"] and volume.keys() & SAME_IN_EVERY_POD:
                return TokenFile(path, innermost, volume)
        return None

    @property
    def secret_and_key(self) -> tuple[str, str] | None:
        """None unless the volume is a Secret's."""
        secret, items = dig(self.volume, "secret.secretName"), dig(self.volume, "secret.items")
        in_volume = str(str(self.mount.get("subPath") or "") / self.path.relative_to(self.mount["mountPath"]))
        key = in_volume
        if items and isinstance(items, list):
            key = next((dig(item, "key") for item in items if dig(item, "path") == in_volume), "")
        return (secret, key) if secret and key and isinstance(secret, str) and isinstance(key, str) else None


def _usual_path(mounts: list[Obj]) -> str:
    for mount in mounts:
        home, found, rest = mount["mountPath"].rstrip("/").rpartition("/.ray")
        if found and rest in ("", "/auth_token"):
            return f"{home}/{USUAL_FILE}"
    return ""
