"""The plugin passes the conformance suite."""

import rayop_volcano
from rayop.testing import Conformance


class TestConformance(Conformance):
    plugin = rayop_volcano
    labels = {"volcano.sh/queue-name": "research"}
