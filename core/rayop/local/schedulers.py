"""Runs a batch scheduler on the local cluster from the local.yaml that its plugin supplies. `Setup` is the format."""

import base64
import contextlib
import functools
import json
import re
import shutil
import threading
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from rayop.errors import UserError
from rayop.local.crds import Kind
from rayop.local.plane import Plane, PlaneError

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Program(_Part):
    name: str
    """Looked for on PATH. Its log is NAME.log in the plane's folder."""
    args: list[str] = []
    env: dict[str, str] = {}


class KeptStatus(_Part):
    """Stands in for a controller that is not run: every object of the kind, now or later, gets these fields."""

    api: str
    plural: str
    status: dict[str, Any]


class MountedSecret(_Part):
    """Stands in for a Secret volume: its keys are kept as files in `${folder}/NAME`."""

    namespace: str
    name: str


class Setup(_Part):
    """A plugin's local.yaml. Every key is optional:

        scheduler_name: fair
        kinds:
          - {api: fair.example.com/v1, kind: Gang, namespaced: true}
        files:
          config.yaml: {listen: "127.0.0.1:${port_http}"}
        programs:
          - name: fair-scheduler
            args: ["--kubeconfig=${kubeconfig}", "--config=${folder}/config.yaml"]

    Text in objects, files and programs may hold placeholders. One that stands alone keeps its value's type.

        ${kubeconfig}    an administrator's kubeconfig
        ${folder}        a folder of this setup's own, which holds `files`
        ${port_NAME}     a free port, the same for the same NAME
        ${certificates}  a folder with tls.crt and tls.key, good for 127.0.0.1
        ${ca_bundle}     their authority, in base64, as a webhook's caBundle wants it
        ${NAME}          a value of the chosen variant
    """

    scheduler_name: str | None = None
    """The `schedulerName` on the plugin's pods. The stock kube-scheduler answers to it when `programs` are missing."""
    kinds: list[Kind] = []
    objects: list[dict[str, Any]] = []
    """Manifests to apply first, with or without the programs."""
    statuses: list[KeptStatus] = []
    programs: list[Program] = []
    files: dict[str, Any] = {}
    """Text is written as it is, anything else as JSON, which is also YAML."""
    program_objects: list[dict[str, Any]] = []
    """Manifests to apply only if the programs run, such as their webhooks."""
    secrets: list[MountedSecret] = []
    ready_when_accepted: dict[str, Any] | None = None
    """A manifest that passes a dry run only once the programs' webhooks answer."""
    variants: dict[str, dict[str, Any]] = {}
    """Sets of values for placeholders, by name. The first is the default."""

    def crds(self) -> list[dict[str, Any]]:
        return [kind.crd() for kind in self.kinds]

    @property
    def missing(self) -> list[str]:
        return [program.name for program in self.programs if not shutil.which(program.name)]

    @property
    def available(self) -> bool:
        return bool(self.programs) and not self.missing


def load(path: Path, variant: str | None = None) -> Setup:
    try:
        setup = Setup.model_validate(yaml.safe_load(path.read_text()))
    except (OSError, yaml.YAMLError, ValidationError) as error:
        raise UserError(f"{path} does not describe a scheduler for the local cluster: {error}") from None
    if variant is None:
        return setup
    if variant not in setup.variants:
        raise UserError(f"{path} has no variant {variant!r}; it has {', '.join(setup.variants) or 'none'}")
    return setup.model_copy(update={"variants": {variant: setup.variants[variant]}})


def start(plane: Plane, setup: Setup, *, programs: bool = True) -> None:
    """Apply the setup's objects and keep its statuses. If its programs are on PATH, and wanted, start them too.

    Its CRDs, and Ray's, must be in. Call it only inside a private network namespace: some schedulers listen on
    every interface and have no flag to say otherwise. It starts threads.
    """
    folder = plane.folder / (setup.programs[0].name if setup.programs else "scheduler-setup")
    folder.mkdir(exist_ok=True)
    values = {
        "kubeconfig": str(plane.kubeconfig("scheduler")),
        "folder": str(folder),
        "certificates": str(plane.certificates),
        "ca_bundle": plane.ca_bundle,
        **next(iter(setup.variants.values()), {}),
    }
    fill = functools.partial(_fill, plane, values)
    run = programs and setup.available
    if objects := fill([*setup.objects, *(setup.program_objects if run else [])]):
        plane.kubectl(
            "apply", "--server-side", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, objects))
        )
    for kept in setup.statuses:
        threading.Thread(target=_keep_status, args=(plane, kept), daemon=True).start()
    if not run:
        return
    for secret in setup.secrets:
        (folder / secret.name).mkdir(exist_ok=True)
        threading.Thread(target=_mount, args=(plane, secret, folder / secret.name), daemon=True).start()
    for name, content in fill(setup.files).items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    for program in setup.programs:
        env = {name: str(value) for name, value in fill(program.env).items()}
        plane.spawn(program.name, program.name, *fill(program.args), env=env)
    if setup.ready_when_accepted:
        probe, names = json.dumps(setup.ready_when_accepted), [program.name for program in setup.programs]
        dry_run = ("create", "--dry-run=server", "--validate=false", "-f", "-")
        plane.wait(f"{names[0]} to answer", lambda: plane.kubectl(*dry_run, stdin=probe), *names, pause=0.5)


def _fill(plane: Plane, values: dict[str, Any], data: Any) -> Any:
    def value(found: re.Match[str]) -> Any:
        if found[1].startswith("port_") and found[1] not in values:
            values[found[1]] = plane.take_port()
        if found[1] not in values:
            raise UserError(f"a plugin's local.yaml uses {found[0]}; the placeholders are {', '.join(values)}")
        return values[found[1]]

    if isinstance(data, dict):
        return {key: _fill(plane, values, item) for key, item in data.items()}
    if isinstance(data, list):
        return [_fill(plane, values, item) for item in data]
    if not isinstance(data, str):
        return data
    if alone := _PLACEHOLDER.fullmatch(data):
        return value(alone)
    return _PLACEHOLDER.sub(lambda found: str(value(found)), data)


def _keep_status(plane: Plane, kept: KeptStatus) -> None:
    for found in plane.watch(f"/apis/{kept.api}/{kept.plural}"):
        if not kept.status.items() <= found.get("status", {}).items():
            meta = found["metadata"]
            scope = f"namespaces/{meta['namespace']}/" if "namespace" in meta else ""
            path = f"/apis/{kept.api}/{scope}{kept.plural}/{meta['name']}/status"
            # Either the object is gone, or the API server is, and then the new watch shows the object again.
            with contextlib.suppress(PlaneError, OSError):
                plane.request("PATCH", path, {"status": kept.status})


def _mount(plane: Plane, secret: MountedSecret, folder: Path) -> None:
    for found in plane.watch(f"/api/v1/namespaces/{secret.namespace}/secrets"):
        if found["metadata"]["name"] == secret.name:
            for key, data in found.get("data", {}).items():
                (folder / ".next").write_bytes(base64.b64decode(data))
                (folder / ".next").replace(folder / key)
