"""The plugin passes the conformance suite."""

import rayop_kai
from rayop.testing import Conformance


class TestConformance(Conformance):
    plugin = rayop_kai
    labels = {"kai.scheduler/queue": "research"}
