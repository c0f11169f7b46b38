"""Lists the fields of the Kubernetes types that a Ray kind embeds, since the operator does not import their client.

Run it after an upgrade of `kubernetes`. A test fails while the list is out of date."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from kubernetes.aio.client import models

TARGET = Path(__file__).parents[1] / "core/rayop/api/kubernetes_fields.json"
ROOTS = ("V1PodTemplateSpec", "V1Service", "V1IngressTLS")
SET_BY_THE_SERVER = ("V1ManagedFieldsEntry", "V1ServiceStatus")


def table() -> str:
    """JSON with a line for each type: the names of its fields, each followed by `:Type` if it has fields itself."""
    lines, pending = {}, list(ROOTS)
    while pending:
        name = pending.pop()
        model: Any = getattr(models, name)
        words = []
        for attribute, field in model.attribute_map.items():
            inner = re.fullmatch(r"(?:List\[)?(\w*V1\w+)\]?", model.openapi_types[attribute])
            if inner and inner[1] not in SET_BY_THE_SERVER:
                words.append(f"{field}:{inner[1].removeprefix('V1')}")
                pending.append(inner[1])
            else:
                words.append(field)
        lines[name.removeprefix("V1")] = " ".join(words)
    return json.dumps(lines, indent=2, sort_keys=True) + "\n"


if __name__ == "__main__":
    TARGET.write_text(table())
