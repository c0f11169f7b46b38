"""Expands a few lines about a kind into a CRD that accepts any field."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

_TYPES = {bool: "boolean", int: "integer", str: "string", dict: "object"}


class Kind(BaseModel):
    """One entry of `kinds` in a plugin's local.yaml. It validates nothing, so name only what the scheduler relies on.

    A path is written `spec.podSets[].count`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    api: str = Field(pattern=r"^[^/]+/[^/]+$")
    """GROUP/VERSION"""
    kind: str
    plural: str = ""
    """If it is not the kind with an `s`."""
    namespaced: bool = False
    status: bool = True
    """Whether status is a subresource."""
    short_names: list[str] = []
    defaults: dict[str, bool | int | str | dict[str, Any]] = {}
    """The value of a path whose parent is there."""
    keyed_lists: dict[str, str] = {}
    """Lists that server-side apply merges, each with the field that tells its items apart."""
    columns: dict[str, str] = {}
    """For `kubectl get`: a heading and a JSONPath."""
    spec: dict[str, Any] = {}
    """Further fields of the CRD's spec, as they are."""

    def crd(self) -> dict[str, Any]:
        group, version = self.api.split("/")
        plural = self.plural or f"{self.kind.lower()}s"
        schema = _anything()
        for path, value in self.defaults.items():
            parent, _, name = path.rpartition(".")
            if isinstance(value, dict):
                _at(schema, path)["default"] = value
            else:
                _at(schema, parent).setdefault("properties", {})[name] = {"type": _TYPES[type(value)], "default": value}
        for path, key in self.keyed_lists.items():
            item = _at(schema, f"{path}[]")
            item.setdefault("properties", {}).setdefault(key, {"type": "string"})
            item["required"] = [key]
            _at(schema, path).update({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})
        columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in self.columns.items()]
        served = {
            "name": version,
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}} if self.status else {},
            "additionalPrinterColumns": columns,
        }
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced" if self.namespaced else "Cluster",
                "names": {"kind": self.kind, "plural": plural, "shortNames": self.short_names},
                "versions": [served],
                **self.spec,
            },
        }


def _anything() -> dict[str, Any]:
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _at(schema: dict[str, Any], path: str) -> dict[str, Any]:
    for step in filter(None, path.split(".")):
        fields = schema.setdefault("properties", {})
        if step.endswith("[]"):
            schema = fields.setdefault(step[:-2], {"type": "array", "items": _anything()})["items"]
        else:
            schema = fields.setdefault(step, _anything())
    return schema
