"""Small workloads for real Ray, which Pod Security `restricted` admits."""

import os

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def manifest(kind, name, api_version="ray.io/v1", **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def programs(**sources):
    """The files of /programs in every Ray pod, each named NAME.py."""
    return manifest("ConfigMap", "programs", "v1", data={f"{name}.py": text for name, text in sources.items()})


def template(**env):
    container = {
        "name": "ray",
        "image": os.environ["E2E_RAY_IMAGE"],
        "env": [{"name": name, "value": text} for name, text in {"PYTHONPATH": "/programs", **env}.items()],
        "resources": {"requests": {"cpu": "200m", "memory": "512Mi"}, "limits": {"memory": "3Gi"}},
        "securityContext": RESTRICTED,
        "volumeMounts": [{"name": "programs", "mountPath": "/programs"}],
    }
    return {
        "spec": {
            "containers": [container],
            "securityContext": {"fsGroup": 1000},
            "terminationGracePeriodSeconds": 5,
            "volumes": [{"name": "programs", "configMap": {"name": "programs", "optional": True}}],
        }
    }


def cluster_spec(workers=None, env=None, **fields):
    """With `workers`, the head offers Ray no CPU, so that tasks and actors need a worker."""
    pod = template(**env or {})
    spec = {
        "rayVersion": os.environ["E2E_RAY_VERSION"],
        "headGroupSpec": {"rayStartParams": {"num-cpus": "2" if workers is None else "0"}, "template": pod},
    }
    if workers is not None:
        group = {"groupName": "workers", "replicas": workers, "maxReplicas": 1, "rayStartParams": {"num-cpus": "1"}}
        spec["workerGroupSpecs"] = [group | {"template": pod}]
    return spec | fields


def pod(name, image, *command):
    container = {"name": name, "image": image, "command": command, "securityContext": RESTRICTED}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
    return manifest("Pod", name, "v1", spec=spec) | {"metadata": {"name": name, "labels": {"app": name}}}
