"""Whatever `rayop run` imports stays in the operator's memory."""

import subprocess
import sys

PROGRAM = """
import sys
from rayop.cli import main

sys.argv = ["rayop", "run", "--batch-scheduler=volcano", "--kubeconfig=no-such-file"]
try:
    main()
except SystemExit:
    print(*sys.modules)
import rich.console  # a plugin still can
"""


def test_the_operator_imports_no_other_command_and_none_of_their_libraries():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    imported = set(result.stdout.splitlines()[-1].split())
    assert "no-such-file" in result.stderr
    assert {"rayop.operator.main", "rayop_volcano"} <= imported
    commands = {"rayop.cli.plan", "rayop.cli.local", "rayop.diagnose", "rayop.deploy", "rayop.offline", "rayop.testing"}
    libraries = {"rich", "pygments", "aiohttp.web_app", "frozenlist._frozenlist"}
    assert not imported & {*commands, *libraries, "rayop_kueue"}
