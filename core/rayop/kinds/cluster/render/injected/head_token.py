"""Gives a container the head's token where the operator cannot name it: in `envFrom`, a ConfigMap or a file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rayop.kinds.cluster.auth import MODE, TOKEN, TOKEN_PATH, why_token_is_ignored
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import append, append_missing, value
from rayop.kinds.cluster.spec import GroupSpec
from rayop.kinds.cluster.token_file import TokenFile
from rayop.kube.kinds import Obj, dig

VOLUME = "ray-head-token"
REFERENCE = re.compile(r"\$\((\w+)\)")
KEY_REFS = {"secretRef": "secretKeyRef", "configMapRef": "configMapKeyRef"}


def share_head_token(cluster: Blueprint, pod: Obj, container: Obj) -> None:
    """What the container sets itself is kept."""
    auth, head = cluster.auth, cluster.spec.head_group_spec
    if auth.token:
        append_missing(container, "env", filter(None, map(head.env, REFERENCE.findall(auth.token))))
    is_named = auth.mode and (auth.secret or auth.token or auth.kubernetes)
    if is_named or auth.mode == "disabled" or why_token_is_ignored(cluster.spec):
        return
    own = {entry["name"] for entry in container.get("env", ())}
    if not auth.mode and MODE not in own:
        append(container, "env", _references(head, MODE, container))
    if TOKEN not in own and TOKEN_PATH not in own:
        append(container, "env", _references(head, TOKEN, container))
        if file := TokenFile.of(head):
            _mount(file, pod, container)


def _references(head: GroupSpec, name: str, container: Obj) -> Iterator[Obj]:
    """Entries that give the variable the head's value, and nothing else that the head's sources hold.

    The kubelet skips an optional key that is absent, and takes the last of those that remain, as for `envFrom`."""
    if entry := head.env(name):
        if name != MODE or entry.get("valueFrom"):  # a mode that is spelt out is taken from the running head
            yield entry
        return
    for source in head.containers[0].get("envFrom", ()):
        prefix = str(source.get("prefix") or "")
        if source in container.get("envFrom", ()) or not name.startswith(prefix) or name == prefix:
            continue
        for field, key_ref in KEY_REFS.items():
            if holder := dig(source, f"{field}.name"):
                key = {"name": holder, "key": name.removeprefix(prefix), "optional": True}
                yield {"name": name, "valueFrom": {key_ref: key}}


def _mount(file: TokenFile, pod: Obj, container: Obj) -> None:
    if all(mount["mountPath"] != file.mount["mountPath"] for mount in container.get("volumeMounts", ())):
        append(container, "volumeMounts", [{**file.mount, "name": VOLUME, "readOnly": True}])
        append_missing(pod, "volumes", [{**file.volume, "name": VOLUME}])
    append(container, "env", [value(TOKEN_PATH, str(file.path))])
