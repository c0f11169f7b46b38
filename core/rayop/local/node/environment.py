"""A container's environment and command line, by Kubernetes' rules."""

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.kube.quantity import Quantity
from rayop.local.api import Api, Refused

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replaces `$(NAME)` where NAME is known, and `$$` by `$`."""
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


@dataclass(frozen=True)
class Sources:
    """Where a pod's variables and files get their values. What is missing raises UserError, unless optional."""

    api: Api
    pod: Obj
    capacity: Mapping[str, str]

    async def variables(self, container: Obj) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in container.get("envFrom", []):
            kind, key = ("secrets", "secretRef") if "secretRef" in source else ("configmaps", "configMapRef")
            for name, value in (await self.data(kind, source[key])).items():
                variables[source.get("prefix", "") + name] = value.decode(errors="replace")
        for entry in container.get("env", []):
            if "valueFrom" not in entry:
                variables[entry["name"]] = expand(entry.get("value", ""), variables)
            elif (found := await self.value(entry["valueFrom"], container["name"])) is not None:
                variables[entry["name"]] = found
        return variables

    async def value(self, source: Obj, container: str = "") -> str | None:
        if "fieldRef" in source:
            return self._field(source["fieldRef"]["fieldPath"])
        if "resourceFieldRef" in source:
            return self._resource({"containerName": container} | source["resourceFieldRef"])
        for kind, key in (("secrets", "secretKeyRef"), ("configmaps", "configMapKeyRef")):
            if reference := source.get(key):
                value = (await self.data(kind, reference)).get(reference["key"])
                if value is None and not reference.get("optional"):
                    raise UserError(f'{kind} "{reference["name"]}" has no key "{reference["key"]}"')
                return None if value is None else value.decode(errors="replace")
        raise UserError(f"the local cluster has no values from {', '.join(source)}")

    async def data(self, kind: str, reference: Obj) -> dict[str, bytes]:
        try:
            found = await self.api.call("GET", f"{self._namespace}/{kind}/{reference['name']}")
        except Refused as refusal:
            if refusal.status == 404 and reference.get("optional"):
                return {}
            raise
        text, encoded = ({}, found.get("data")) if kind == "secrets" else (found.get("data"), found.get("binaryData"))
        data = {key: value.encode() for key, value in (text or {}).items()}
        return data | {key: base64.b64decode(value) for key, value in (encoded or {}).items()}

    async def token(self, projection: Obj) -> str:
        """Nothing renews it, so it lasts as long as the pod."""
        metadata, account = self.pod["metadata"], self.pod["spec"].get("serviceAccountName", "default")
        spec = {
            "audiences": [projection["audience"]] if projection.get("audience") else [],
            "expirationSeconds": 365 * 24 * 3600,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]},
        }
        reply = await self.api.call("POST", f"{self._namespace}/serviceaccounts/{account}/token", {"spec": spec})
        return str(reply["status"]["token"])

    @property
    def _namespace(self) -> str:
        return f"/api/v1/namespaces/{self.pod['metadata']['namespace']}"

    def _field(self, path: str) -> str:
        if match := _SUBSCRIPT.fullmatch(path):
            return str(self.pod["metadata"].get(match[1], {}).get(match[2], ""))
        section, _, name = path.partition(".")
        if name in ("labels", "annotations"):
            return "\n".join(f"{k}={json.dumps(v)}" for k, v in sorted(self.pod["metadata"].get(name, {}).items()))
        return str(self.pod[section].get(name.replace("IPs", "IP"), ""))

    def _resource(self, reference: Obj) -> str:
        containers = self.pod["spec"]["containers"] + self.pod["spec"].get("initContainers", [])
        resources: Obj = next(
            (c.get("resources", {}) for c in containers if c["name"] == reference["containerName"]), {}
        )
        bound, _, name = reference["resource"].partition(".")
        absent = self.capacity.get(name, "0") if bound == "limits" else "0"
        amount = Quantity.parse(resources.get(bound, {}).get(name, absent))
        return str(math.ceil(amount.milli / (Quantity.parse(reference.get("divisor", "1")).milli or 1000)))
