"""Generates objects that the Ray CRDs accept: a working manifest, with a few fields set to whatever the schema allows.

Wholly random objects would all stop at validation. `RIG_RAY_CRDS` makes these follow other CRDs, such as KubeRay's."""

import copy
import json

from rayop.api import names
from support import GANG, cluster_spec, group, ray_cluster, ray_job
from support.plane.cluster import ray_crds

NAMESPACE, UID = "mine", "the-workload"
SCHEMAS = {
    crd["spec"]["names"]["kind"]: version["schema"]["openAPIV3Schema"]["properties"]
    for crd in ray_crds()
    for version in crd["spec"]["versions"]
    if version["name"] == "v1"
}
AMOUNTS = ["0", "1", "-1", "500m", "1n", "4Gi", "8Ei", "9Ei", "1e99", "1e999", "1e1.5", ".", "1GB", 0, 3, 2**63 - 1]
ODD = ["", " ", "\n", "\0", "é²٣", "a" * 300, "a/b", "..", "../other", "'", '"', "$(A)", "{", "%", "²", "9" * 5000]
WORDS = ["true", "false", "0", "-1", "8265", "99999", "1.5", "nan", "inf", "w", "workers", "headgroup", "stranger"]
TEXTS = [*ODD, *WORDS, "{}", "[]", "null", '{"a": 1}', '\'{"TPU": "x"}\'', '{"a": 1e400}', "a: &x [*x]"]
TIMES = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2027-01-15T08:00:00.5+23:59", "9999-12-31T23:59:59Z"]
INTEGERS = [0, 1, 1, 2, 3, -1, 50_001, 2**31 - 1, -(2**31)]
STATES = ["Initializing", "Waiting", "Running", "Suspending", "Suspended", "Retrying", "Complete", "Failed"]
VARIABLES = ["RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_REDIS_ADDRESS", "REDIS_PASSWORD", "RAY_enable_autoscaler_v2"]
MEANINGFUL = {
    "submissionMode": ["K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"],
    "jobDeploymentStatus": [*STATES, "ValidationFailed"],
    "jobStatus": ["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"],
    "rayClusterName": ["stranger", "w", "w-abcde"],
    "rayVersion": ["2.61.0", "2.55.1", "2.9", "².³", "nightly"],
    "schedule": ["* * * * *", "@daily", "@every 1s", "@every 0s", "@every 9999999999999h", "0 0 30 2 *", "*/0 * * * *"],
    "timeZone": ["Europe/Paris", "../../etc/passwd", "Europe", "Local", "zone.tab"],
    "type": ["RayClusterSuspending", "RayClusterSuspended", "RayClusterProvisioned", "HeadPodReady", "NodePort"],
    "serviceType": ["NodePort", "LoadBalancer", "ExternalName"],
    "restartPolicy": ["Always", "Never", "OnFailure"],
    "name": [*VARIABLES, "dashboard", "gcs", "metrics", "serve", "autoscaler", names.SUBMITTER, "stranger"],
    "workersToDelete": ["stranger", "../../other/pods/stranger"],
    "namespace": ["other"],
}
AMOUNT_KEYS = ["cpu", "memory", "nvidia.com/gpu", "google.com/tpu", "GPU", "hugepages-2Mi"]
MARKS = [value for name, value in vars(names).items() if name.isupper() and isinstance(value, str) and "/" in value]
MARKS += ["kueue.x-k8s.io/queue-name", "volcano.sh/queue-name", "volcano.sh/network-topology-highest-tier-allowed"]
KEYS = {
    "rayStartParams": ["port", "dashboard-port", "metrics-export-port", "resources", "num-cpus", "address", "block"],
    "clusterSelector": [names.CLUSTER],
    **dict.fromkeys(("requests", "limits", "overhead", "resources"), AMOUNT_KEYS),
    **dict.fromkeys(("labels", "annotations"), MARKS),
}
# What may sit where the schema keeps unknown fields.
UNKNOWN = ["namespace", "ownerReferences", "generateName", "selector", "schedulerName", "affinity", "livenessProbe"]
UNKNOWN += ["ports", "clusterIP", "externalName", "nodeName", "terminationGracePeriodSeconds", "secretKeyRef", "name"]


def anything(rng, depth=0):
    match rng.randrange(7 if depth < 2 else 5):
        case 0 | 1:
            return rng.choice(TEXTS)
        case 2:
            return rng.choice([*INTEGERS, 0.5, 1e300])
        case 3:
            return rng.choice([True, False, None])
        case 4:
            return rng.choice(AMOUNTS)
        case 5:
            return [anything(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {rng.choice(UNKNOWN): anything(rng, depth + 1) for _ in range(rng.randrange(3))}


def fresh(rng, schema, field=""):
    """A small value that fits the schema."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "type" not in schema and "additionalProperties" in schema:  # a map, though the API server takes any value
        as_map = {"type": "object", "additionalProperties": schema["additionalProperties"]}
        return fresh(rng, as_map, field) if rng.randrange(8) else rng.choice([*TEXTS, 1, True, ["a"]])
    match schema.get("type"):
        case "object":
            made = {key: fresh(rng, schema["properties"][key], key) for key in schema.get("required", ())}
            for _ in range(rng.randrange(3)):
                made = changed(rng, schema, made, field)
            return made
        case "array":
            return [fresh(rng, schema["items"], field) for _ in range(rng.randint(schema.get("minItems", 0), 2))]
        case "string" if schema.get("format") == "date-time":
            return rng.choice(TIMES)
        case "string":
            return rng.choice(MEANINGFUL[field] if field in MEANINGFUL and rng.randrange(4) else TEXTS)
        case "integer":
            return max(rng.choice(INTEGERS), schema.get("minimum", -(2**31)))
        case "number":
            return rng.choice([0, 1, 0.5, -1, 1e300, 2**63 - 1])
        case "boolean":
            return rng.choice([True, False])
    return rng.choice(AMOUNTS) if schema.get("x-kubernetes-int-or-string") or rng.randrange(2) else anything(rng)


def changed(rng, schema, value, field=""):
    """`value` with one thing in it set, replaced or removed. Most changes go deep, where the fields are."""
    if isinstance(value, list) and value and "items" in schema and rng.randrange(6):
        at = rng.randrange(len(value))
        new = changed(rng, schema["items"], value[at], field)
        return [*value[: at + (not rng.randrange(6))], new, *value[at + 1 :]]
    if not isinstance(value, dict) or schema.get("type") != "object":
        return fresh(rng, schema, field)
    known = schema.get("properties", {})
    nested = [key for key, item in value.items() if key in known and isinstance(item, dict | list)]
    if schema.get("x-kubernetes-preserve-unknown-fields") and not (known and rng.randrange(6)):
        return {**value, rng.choice([key for key in UNKNOWN if key not in known]): anything(rng)}
    if not known:
        key = rng.choice(KEYS[field] if field in KEYS and rng.randrange(5) else TEXTS)
        each = schema.get("additionalProperties")
        return {**value, key: fresh(rng, each, field)} if each else value
    key = rng.choice(nested if nested and rng.randrange(2) else list(known))
    if key in value and key not in schema.get("required", ()) and not rng.randrange(10):
        return {other: item for other, item in value.items() if other != key}
    return {**value, key: changed(rng, known[key], value.get(key), key)}


def record(rng):
    """Text for the annotation that holds the attempt record: garbage, or a record with garbage in it."""
    if not rng.randrange(4):
        return rng.choice([*TEXTS, "[" * 5000])
    number = lambda: rng.choice([*INTEGERS, 10**30, -(10**30), 10**400])  # noqa: E731
    time = lambda: rng.choice([0, -1e300, 1e300, 1_800_000_000])  # noqa: E731
    crashes = {"count": number(), "at": time(), "pod": "p"}
    fields = {
        "v": number(),
        "attempt": number(),
        "key": rng.choice(["recreate", *TEXTS]),
        "admission": rng.choice(["kueue", "volcano", "absent"]),
        "placement": rng.choice(["kueue", "volcano", "absent"]),
        "placed": time(),
        "sent": True,
        "session": rng.choice(TEXTS),
        "crashes": {rng.choice(["workers", "headgroup"]): crashes},
        "later": anything(rng),
    }
    return json.dumps({"of": UID, **{key: value for key, value in fields.items() if not rng.randrange(3)}})


def edited(rng, obj):
    """One change to the spec, the status or the metadata."""
    obj, schema = copy.deepcopy(obj), SCHEMAS[obj["kind"]]
    meta = obj["metadata"]
    match rng.randrange(12):
        case 0:
            obj["status"] = changed(rng, schema["status"], obj.get("status", {}))
        case 1:
            meta.setdefault("annotations", {})[names.RECORD] = record(rng)
        case 2:
            meta.setdefault("annotations", {})[rng.choice(MARKS)] = rng.choice(TEXTS)
        case 3:
            legal = [word for word in ["", *WORDS, "RayJob", "volcano"] if names.LABEL_VALUE.fullmatch(word)]
            meta.setdefault("labels", {})[rng.choice(MARKS)] = rng.choice(legal)
        case _:
            obj["spec"] = changed(rng, schema["spec"], obj.get("spec", {}))
            obj["spec"].pop("managedBy", None)  # the CRD's rules allow only two values, and no change
    return obj


def workload(rng, kind):
    features = [
        {},
        {"enableInTreeAutoscaling": True},
        {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}},
        {"authOptions": {"mode": "token"}, "head": {"enableIngress": True, "headService": {"metadata": {}}}},
        {"upgradeStrategy": {"type": "Recreate"}} if kind == "RayCluster" else {},
    ]
    cluster = {
        "groups": [group(numOfHosts=rng.choice([1, 2]), maxReplicas=rng.choice([3, 2**31 - 1]))],
        **rng.choice(features),
    }
    name = rng.choice(["w"] * 8 + ["w" * 47, "w" * 253, "1.w"])
    if kind == "RayCluster":
        obj = ray_cluster(name, **cluster)
    else:
        where = {"rayClusterSpec": cluster_spec(**cluster)}
        where = where if rng.randrange(6) else {"clusterSelector": {names.CLUSTER: "stranger"}}
        obj = ray_job(name, mode=rng.choice(MEANINGFUL["submissionMode"]), **where)
    if kind == "RayCronJob":
        obj.update(kind=kind, spec={"schedule": rng.choice(MEANINGFUL["schedule"]), "jobTemplate": obj["spec"]})
    obj["metadata"].update(namespace=NAMESPACE, uid=UID, labels=dict(GANG))
    if not rng.randrange(40):
        del obj["spec"]
    for _ in range(rng.randrange(4)):
        obj = edited(rng, obj)
    return obj
