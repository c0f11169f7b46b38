"""The init container that keeps a worker's Ray from starting before the head's GCS answers."""

from __future__ import annotations

from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import append, authenticate, fixed_size, sized_as
from rayop.kube.kinds import Obj

NAME = "wait-gcs-ready"
SIZED_AS_RAY = "rayop.io/sized-as-ray"
"""On a worker that was made after a refusal, so that the next is made alike."""
INHERITED = ("image", "imagePullPolicy", "securityContext", "env", "envFrom", "volumeMounts")

# Ray's CLI takes over a CPU second to start, and this container has a fifth of a CPU. But a gRPC server speaks first,
# so bash can hear that the GCS is up. Its exit code is 1 while nothing listens. Only the CLI can tell what a port that
# stays silent means: the GCS may use TLS, or a mesh's proxy may have taken the connection.
SCRIPT = """\
echo "Waiting for the GCS at {host}:{port}."
until said=`timeout 1 bash -c 'read -r -n 1 </dev/tcp/$0/$1' {host} {port} 2>&1`; do
  if [ $? != 1 ] && said=`ray health-check --address {host}:{port} 2>&1`; then break; fi
  if [ "$SECONDS" -ge 120 ]; then echo "No answer after $SECONDS s: $said"; fi
  if [ "$SECONDS" -ge 30 ]; then sleep 2; else sleep 0.5; fi
done"""


def add_wait_for_gcs(cluster: Blueprint, pod: Obj, ray: Obj) -> None:
    container = {
        "name": NAME,
        **{key: ray[key] for key in INHERITED if key in ray},
        "command": cluster.shell,
        "args": [SCRIPT.format(host=cluster.host, port=cluster.gcs_port)],
        "resources": fixed_size("200m", "256Mi", cluster.floor),
    }
    authenticate(pod, container, cluster.auth)
    append(pod, "initContainers", [container])


def with_wait_sized_as_ray(template: Obj) -> Obj:
    """For where a policy refuses small containers. The pod asks for no more, since the two never run at once."""
    meta, pod = template["metadata"], template["spec"]
    if not any(container["name"] == NAME for container in pod.get("initContainers", ())):
        return template
    ray = pod["containers"][0]
    containers = [sized_as(each, ray) if each["name"] == NAME else each for each in pod["initContainers"]]
    annotations = {**meta["annotations"], SIZED_AS_RAY: "true"}
    return {"metadata": {**meta, "annotations": annotations}, "spec": {**pod, "initContainers": containers}}
