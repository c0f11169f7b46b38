"""The plugin passes the conformance suite."""

import rayop_yunikorn
from rayop.testing import Conformance


class TestConformance(Conformance):
    plugin = rayop_yunikorn
    labels = {"ray.io/gang-scheduling-enabled": "true", "yunikorn.apache.org/queue": "root.research"}
