"""`kubectl_complete-rayop`: the program that kubectl asks to complete `kubectl rayop ...`."""

import contextlib
import os
import shlex
import sys

from rayop.cli import build

FILES_TOO = ":0"
"""kubectl's last line, which lets the shell offer files where nothing else fits."""


def main() -> None:
    words = ["rayop", *(sys.argv[1:] or [""])]
    os.environ.update(_RAYOP_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1))
    with contextlib.suppress(SystemExit):
        build()([], prog_name="rayop")
    print(FILES_TOO)
