"""The plugin passes the conformance suite."""

import rayop_scheduler_plugins
from rayop.testing import Conformance


class TestConformance(Conformance):
    plugin = rayop_scheduler_plugins
    labels = {"ray.io/gang-scheduling-enabled": "true"}
