"""The command of the autoscaler's container."""

from __future__ import annotations

from rayop.kinds.cluster.spec import AutoscalerOptions
from rayop.kube.kinds import Obj

# It runs in the background, since bash acts on no signal while it waits for a command in the foreground.
RESTARTING = """\
trap 'kill $! 2>/dev/null; exit 0' TERM INT
while true; do
  {command} & wait $!
  echo "The autoscaler exited with code $?. It starts again in 5 s." >&2
  sleep 5 & wait $!
done"""


def autoscaler_args(options: AutoscalerOptions, pod: Obj, command: str) -> list[str]:
    """Autoscaler v2 needs a pod whose containers the kubelet never restarts, so there the shell does that."""
    if options.args:
        return options.args
    if options.command or pod.get("restartPolicy") != "Never":
        return [command]
    return [RESTARTING.format(command=command)]
