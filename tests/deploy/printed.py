"""What `rayop manifests` prints, and a third party's plugin to print it for."""

import subprocess
import sys
from pathlib import Path

import yaml

from rayop.config.settings import Config
from rayop.deploy.manifests import Install, objects
from rayop.plugin.registry import activate

REPOSITORY = Path(__file__).parents[2]
ACME = """
from rayop import Decision, Declaration, Ensure, Kind, hookimpl

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")

@hookimpl
def declare():
    return Declaration(name="acme", api=1, owns=[BUDGET], reads=[Kind("v1", "Node", "nodes", namespaced=False)])

@hookimpl
def on_submission(workload):
    if workload.name == "bad":
        raise ValueError("no such rack")
    budget = {"apiVersion": "policy/v1", "kind": BUDGET.name, "metadata": {"name": workload.name}}
    return Decision(intents=[Ensure(budget | {"spec": {"maxUnavailable": 0}})])
"""


def third_party(folder, source=ACME):
    """Put the plugin `acme` in a folder, and return the variables under which it counts as installed."""
    (folder / "rayop_acme.py").write_text(source)
    (info := folder / "rayop_acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rayop-acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rayop]\nacme = rayop_acme\n")
    return {"PYTHONPATH": str(folder)}


def rayop(*arguments, **options):
    argv = [sys.executable, "-m", "rayop", *map(str, arguments)]
    return subprocess.run(argv, text=True, capture_output=True, **options)


def manifests(settings=None, **install):
    config = Config.model_validate(settings or {})
    return objects(config, activate(config), Install(**{"image": "rayop:0.1.0"} | install))


def load(text):
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def one(found, kind):
    (obj,) = (obj for obj in found if obj["kind"] == kind)
    return obj


def rights(found):
    """Every (namespace, resource.group, verb) that these objects grant. The namespace is "" for all.

    A right to one object only has its name after the resource: `leases.coordination.k8s.io:NAME`."""
    return {
        (
            obj["metadata"].get("namespace", ""),
            ":".join([f"{resource}.{group}".rstrip("."), *rule.get("resourceNames", ())]),
            verb,
        )
        for obj in found
        for rule in obj.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
