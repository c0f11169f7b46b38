"""`python -m tests.e2e.node COMMAND...` builds what is missing, starts the node, and runs the command against it."""

import signal
import sys

from . import images
from .node import SHORT_WAIT_SECONDS, Node, reserved, why_impossible


def main(command):
    if why := why_impossible():
        sys.exit(f"The node cannot run here: {why}. See tests/e2e/README.md for how to use another cluster.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reserved():
        built = {
            "E2E_IMAGE": images.operator(),
            "E2E_RELEASED_IMAGE": images.released_operator(),
            "E2E_RAY_IMAGE": images.ray(),
            "E2E_REDIS_IMAGE": images.redis(),
            "E2E_PLUGIN_IMAGE": images.plugin(),
        }
        if not command:
            return 0
        with Node(list(built.values()), dead_after=SHORT_WAIT_SECONDS) as node:
            return node.run(command, built | {"E2E_RAY_VERSION": images.RAY_VERSION})


sys.exit(main(sys.argv[1:]))
