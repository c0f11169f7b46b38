"""Whether this machine can run the local cluster. Unlike the rest of the package, it imports on any system."""

import importlib.util
import platform
import subprocess

from rayop.errors import UserError
from rayop.local import sandbox

_ELSEWHERE = "The rest of rayop, such as `rayop plan` and `rayop run`, does not need them."


def check() -> None:
    """Raises UserError, with what to do, unless this user can run the local cluster."""
    if platform.system() != "Linux":
        raise UserError(
            f"the local cluster needs Linux namespaces, which {platform.system()} does not have. "
            f"Run it in a Linux VM, or on Windows in WSL 2. {_ELSEWHERE}"
        )
    done = subprocess.run(sandbox.command("keeper", "check"), capture_output=True, text=True)
    if done.returncode:
        raise UserError(
            f"the local cluster needs Linux user namespaces, and this system refused them ({done.stderr.strip()}).\n"
            "  Recent Ubuntu:    sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n"
            "  Other systems:    sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1\n"
            "  In Docker:        start the container with --privileged\n"
            f"{_ELSEWHERE}"
        )
    if missing := [name for name in ("cryptography", "pyroute2", "ray") if not importlib.util.find_spec(name)]:
        raise UserError(f"the local cluster needs {', '.join(missing)}. Install rayop with its extra: rayop[local].")
