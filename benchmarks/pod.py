"""`unshare --mount python pod.py COMMAND...` runs COMMAND with the server and token of KUBECONFIG as a pod has them.

Users run operators in pods, where rayop does not import the package that loads a kubeconfig."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

AS_IN_A_POD = ("unshare", "--mount", sys.executable, "-S", __file__)
"""Put before a command."""
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def main(argv: list[str]) -> None:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    resolver = Path("/etc/resolv.conf").resolve()
    name_servers = resolver.read_text()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/var/run"], check=True)
    if not resolver.exists():  # systemd keeps it under /run
        resolver.parent.mkdir(parents=True, exist_ok=True)
        resolver.write_text(name_servers)
    ACCOUNT.mkdir(parents=True)
    (ACCOUNT / "token").write_text(user["token"])
    (ACCOUNT / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    (ACCOUNT / "namespace").write_text("default")
    server = urlsplit(cluster["server"])
    env = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"}
    env |= {"KUBERNETES_SERVICE_HOST": str(server.hostname), "KUBERNETES_SERVICE_PORT": str(server.port)}
    env["HOME"] = "/var/run"  # so that it finds no ~/.kube/config
    os.execvpe(argv[0], argv, env)


if __name__ == "__main__":
    main(sys.argv[1:])
