"""Writes what follows from the models: the chart's CRDs, rights and schema, and the config reference.

Run `python deploy/generate.py` with every plugin installed. A test fails while a file is out of date."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic.alias_generators import to_camel

from rayop import cli
from rayop.api.rights import Need
from rayop.cli.run import KEYS
from rayop.config.secret_settings import secret_keys
from rayop.config.settings import (
    FOREIGN_GATES,
    GATES,
    IGNORED_VARIABLES,
    KUBERAY_VARIABLES,
    Config,
    scalar_keys,
    variable,
)
from rayop.deploy import rbac
from rayop.deploy.manifests import dump, kept_crds
from rayop.deploy.plugin_values import declaration_of
from rayop.kube.kinds import Obj

ROOT = Path(__file__).parents[1]
CHART, REFERENCE = ROOT / "deploy/chart", ROOT / "docs/configuration.md"
NOTICE = "Written by deploy/generate.py. Do not edit."
SET_BY_THE_CHART = """apiVersion kind batchScheduler enableBatchScheduler alsoEnabled admission edit observers
    plugins watchNamespace enableLeaderElection reconcileConcurrency qps burst useKubernetesProxy metricsAddr probeAddr
    enableMetrics logFile logStdoutEncoder logFileEncoder featureGates"""
WITHIN = {"RayServiceIncrementalUpgrade": "RayService"}
"""Gates that count only while another one is on."""
# Values of KubeRay's chart, past and present, that the chart takes and does not act on.
NO_EFFECT = {
    "operatorCommand": "the command is always `rayop run`",
    "operatorComand": "the command is always `rayop run`",
    "replicaCount": "set replicas",
    "rbac": "set rbacEnable",
    "createCustomResource": "set crds.install",
    "ingress": "the operator has no page to publish",
}


def files() -> dict[Path, str]:
    page = REFERENCE.read_text().partition(f"<!-- {NOTICE} -->")[0]
    return {
        **{CHART / f"files/crds/{crd['metadata']['name']}.yaml": f"# {NOTICE}\n{dump([crd])}" for crd in kept_crds()},
        CHART / "files/rights.yaml": f"# {NOTICE}\n{dump([_rights()])}",
        CHART / "files/no-effect.yaml": f"# {NOTICE}\n{dump([_without_effect()])}",
        CHART / "values.schema.json": json.dumps(_schema(), indent=2) + "\n",
        REFERENCE: f"{page}<!-- {NOTICE} -->\n\n" + "\n".join(_reference()) + "\n",
    }


def _rights() -> Obj:
    def split(needs: Iterable[Need]) -> Obj:
        every = list(needs)
        return {
            "namespaced": rbac.rules(need for need in every if need.namespaced),
            "cluster": rbac.rules(need for need in every if not need.namespaced),
        }

    def core(*gates_on: str, proxy: bool = False, election: bool = False) -> set[Need]:
        gates = {gate: gate in gates_on for gate in GATES}
        settings = {"featureGates": gates, "useKubernetesProxy": proxy, "enableLeaderElection": election}
        return set(rbac.core_needs(Config.model_validate(settings)))

    gates = {}
    for gate in GATES:
        within = [WITHIN[gate]] if gate in WITHIN else []
        if more := core(*within, gate) - core(*within):
            gates[gate] = {"default": GATES[gate], **split(more)} | ({"within": within[0]} if within else {})

    projects = [tomllib.loads(path.read_text())["project"] for path in sorted(ROOT.glob("plugins/*/pyproject.toml"))]
    ours = {name: declaration_of(name) for project in projects for name in project["entry-points"]["rayop"]}
    return {
        "core": split(core()),
        "gates": gates,
        "proxy": split(core(proxy=True) - core()),
        "standby": split(core(election=True) - core()),
        "lease": split([rbac.LEASES]),
        "key": split([rbac.SIGNING_KEY]),
        "plugins": {
            name: split(rbac.plugin_needs(declaration)) | {"secretSettings": secret_keys(declaration.settings)}
            for name, declaration in ours.items()
        },
    }


def _without_effect() -> Obj:
    """What the chart's notes look for."""
    return {
        "values": NO_EFFECT,
        "featureGates": [*(f"{gate}=true" for gate in FOREIGN_GATES), "RayClusterStatusConditions=false"],
        "env": [*IGNORED_VARIABLES, "USE_INGRESS_ON_OPENSHIFT", "RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV"],
    }


def _schema() -> Obj:
    def only(*required: str, **properties: Any) -> Obj:
        closed = {"type": "object", "additionalProperties": False, "properties": properties}
        return closed | ({"required": list(required)} if required else {})

    def many(items: Obj) -> Obj:
        return {"type": ["array", "null"], "items": items}

    text, switch, anything = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
    texts, encoder = {"type": "object", "additionalProperties": text}, {"enum": ["", "json", "console"]}
    words = many(text)
    rules = {
        "type": "array",
        "items": only("verbs", apiGroups=words, resources=words, resourceNames=words, verbs=words),
    }
    keys = {
        key: {word: field[word] for word in ("type", "enum", "minimum", "exclusiveMinimum") if word in field}
        for key, field in Config.model_json_schema()["properties"].items()
    }
    count = {"type": "integer", "minimum": 0}
    timings = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold", "successThreshold")
    probe = only(**dict.fromkeys(timings, count))
    namespaces = many({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"})
    named = {"type": "string", "minLength": 1}
    reference = only(secretKeyRef=only("name", "key", name=named, key=named))
    setting = {"if": {"type": "object", "required": ["secretKeyRef"]}, "then": reference}
    plugin = only(
        pip={"type": "string", "pattern": r"^\s*([^-\s]|$)"},
        image={"type": "string", "pattern": r"^\S*$"},
        rules=rules,
        clusterRules=rules,
        secretSettings=words,
    )
    values = only(
        **dict.fromkeys(("nameOverride", "fullnameOverride", "componentOverride"), text),
        serviceAccount=only(create=switch, name=text, annotations=texts),
        service=only(
            type={"enum": ["ClusterIP", "NodePort", "LoadBalancer"]},
            port={"type": "integer", "minimum": 1, "maximum": 65535},
        ),
        livenessProbe=probe,
        readinessProbe=probe,
        strategy={"enum": ["", "RollingUpdate", "Recreate"]},
        **{name: {} for name in NO_EFFECT},
        enabled=switch,  # a parent chart's condition for this one
        image=only(repository=text, tag=text, pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]}),
        replicas=count,
        batchScheduler=only(name=text, enabled=switch),
        alsoEnabled={"type": "array", "items": text},
        admission={"type": ["string", "array"], "items": text},
        edit={"type": ["string", "array"], "items": text},
        observers={"type": ["string", "array"], "items": text},
        plugins={"type": "object", "additionalProperties": anything | {"additionalProperties": setting}},
        installPlugins={"type": "object", "additionalProperties": plugin},
        watchNamespace=namespaces | {"type": ["array", "string", "null"], "pattern": "^[-a-z0-9, ]*$"},
        singleNamespaceInstall=switch,
        crds=only(install=switch),
        rbacEnable=switch,
        crNamespacedRbacEnable=switch,
        extraRules=rules,
        extraClusterRules=rules,
        leaderElectionEnabled=switch,
        useKubernetesProxy=switch,
        featureGates=many(only("name", "enabled", name={"enum": [*GATES, *FOREIGN_GATES]}, enabled=switch)),
        reconcileConcurrency=keys["reconcileConcurrency"],
        kubeClient=only(qps=keys["qps"], burst=keys["burst"]),
        metrics=only(
            enabled=switch,
            serviceMonitor=only(
                enabled=switch,
                interval=text,
                honorLabels=switch,
                additionalLabels=texts,
                selector=texts,
                namespace=text,
            ),
            prometheusRule=only(
                "longWaitSeconds",
                enabled=switch,
                longWaitSeconds=count | {"minimum": 1},
                additionalLabels=texts,
                namespace=text,
            ),
            grafanaDashboard=only(enabled=switch, additionalLabels=texts, namespace=text),
        ),
        logging=only(
            stdoutEncoder=encoder,
            fileEncoder=encoder,
            baseDir={"type": "string", "pattern": "^(/.+)?$"},
            fileName=text,
            sizeLimit=text,
        ),
        configuration=only(enabled=switch, **{k: v for k, v in keys.items() if k not in SET_BY_THE_CHART.split()}),
        priorityClassName=text,
        **dict.fromkeys(("env", "imagePullSecrets", "tolerations", "topologySpreadConstraints"), many(anything)),
        **dict.fromkeys(("labels", "annotations", "nodeSelector"), texts),
        # Helm gives every subchart `global`.
        **dict.fromkeys(("resources", "affinity", "podSecurityContext", "securityContext", "global"), anything),
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": NOTICE, **values}


def _reference() -> Iterator[str]:
    app: Any = typer.main.get_command(cli.build())
    flags = {KEYS.get(option.name, to_camel(option.name)): option.opts[0] for option in app.commands["run"].params}
    kuberays = {key: name for name, key in KUBERAY_VARIABLES.items()}
    yield "| Key | Default | Meaning | Flag | Variables |"
    yield "|---|---|---|---|---|"
    for name, field in Config.model_fields.items():
        key = to_camel(name)
        default = "" if field.default in ("", None, [], {}) else _code(json.dumps(field.default).strip('"'))
        meaning = re.sub(r"\s+", " ", field.description or "")
        variables = [variable(key) if key in scalar_keys() else "", kuberays.get(key, "")]
        yield f"| `{key}` | {default} | {meaning} | {_code(flags.get(key, ''))} | {_code(*variables)} |"


def _code(*words: str) -> str:
    return ", ".join(f"`{word}`" for word in words if word)


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
