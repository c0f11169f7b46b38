"""The small programs that make and enter namespaces.

The kernel refuses these calls in a process that has threads, and one of the programs runs for every container and
every exec probe. So they start in a fresh interpreter and import only the standard library and this package.
"""

import os
import sys

_BOOT = "import sys; sys.path.append(sys.argv[1]); from sandbox.{0} import {1}; sys.exit({1}(*sys.argv[2:]))"


def command(module: str, function: str, *arguments: str) -> list[str]:
    """The command line that calls a function of this package without importing rayop."""
    parent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return [sys.executable, "-I", "-S", "-c", _BOOT.format(module, function), parent, *arguments]
