"""Makes a pod's volumes as folders of the node. Their files are written once, when the pod starts."""

import os
from pathlib import Path

from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.local.node.environment import Sources
from rayop.local.sandbox import linux

_KINDS = ("emptyDir", "configMap", "secret", "downwardAPI", "projected", "hostPath")


async def make(volume: Obj, folder: Path, sources: Sources) -> Path:
    """Returns what to mount. It can be called again after an error."""
    kind = next(key for key in volume if key != "name")
    spec = volume[kind]
    if kind not in _KINDS:
        raise UserError(f"the local cluster has no {kind} volumes, only {', '.join(_KINDS)}")
    if kind == "hostPath":
        return _host_path(Path(spec["path"]), spec.get("type"))
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "emptyDir":
        if spec.get("medium") == "Memory":
            in_memory(folder)
        return folder
    for projection in spec.get("sources", []) if kind == "projected" else [{kind: spec}]:
        for item, content in await _files(projection, sources):
            path = folder / item["path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(item.get("mode", spec.get("defaultMode", 0o644)))
    return folder


def in_memory(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.path.ismount(folder):
        linux.mount("tmpfs", str(folder), "tmpfs")


def _host_path(path: Path, kind: str | None) -> Path:
    if not path.exists():
        if kind == "FileOrCreate":
            path.touch()
        elif not kind or kind == "DirectoryOrCreate":
            path.mkdir(parents=True)
        else:
            raise UserError(f"hostPath {path} does not exist")
    return path


async def _files(projection: Obj, sources: Sources) -> list[tuple[Obj, bytes]]:
    ((kind, spec),) = projection.items()
    if kind == "serviceAccountToken":
        return [(spec, (await sources.token(spec)).encode())]
    if kind == "downwardAPI":
        return [(item, (await sources.value(item) or "").encode()) for item in spec.get("items", [])]
    if kind not in ("configMap", "secret"):
        raise UserError(f"the local cluster cannot project a {kind}")
    name = spec.get("name") or spec["secretName"]
    data = await sources.data(f"{kind.lower()}s", spec | {"name": name})
    items = spec.get("items") or [{"key": key, "path": key} for key in data]
    if not spec.get("optional") and (missing := [item["key"] for item in items if item["key"] not in data]):
        raise UserError(f'{kind} "{name}" has no key "{missing[0]}"')
    return [(item, data[item["key"]]) for item in items if item["key"] in data]
