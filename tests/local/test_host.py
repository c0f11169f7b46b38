"""Where the local cluster cannot run, it says why and what to do."""

import platform
import subprocess
import sys

import pytest

from rayop.errors import UserError
from rayop.local import host

# In a user namespace of its own, which changes nothing for the machine, it sets the limit that a locked-down one has.
REFUSING = """
import os, sys
from rayop.local import host, sandbox
from rayop.local.sandbox import linux
user = os.geteuid()
linux.unshare(linux.USERS)
open("/proc/self/uid_map", "w").write(f"0 {user} 1")
open("/proc/sys/user/max_user_namespaces", "w").write("0")
host.check()
"""


def test_off_linux_it_names_the_system_and_the_ways_round(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(UserError, match=r"Darwin does not have.*Linux VM"):
        host.check()


@pytest.mark.ray
def test_where_namespaces_are_refused_it_gives_the_kernels_reason_and_the_settings():
    done = subprocess.run([sys.executable, "-c", REFUSING], capture_output=True, text=True)
    assert "this system refused them (unshare of namespaces: No space left on device)" in done.stderr
    assert "sysctl user.max_user_namespaces" in done.stderr
