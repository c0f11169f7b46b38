"""The init container that keeps a worker's Ray from starting before the head's GCS answers."""

from __future__ import annotations

from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import append, authenticate, fixed_size
from rayop.kube.kinds import Obj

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
        "name": "wait-gcs-ready",
        **{key: ray[key] for key in INHERITED if key in ray},
        "command": cluster.shell,
        "args": [SCRIPT.format(host=cluster.host, port=cluster.gcs_port)],
        "resources": fixed_size("200m", "256Mi"),
    }
    authenticate(pod, container, cluster.auth)
    append(pod, "initContainers", [container])
