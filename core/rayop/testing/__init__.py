"""Tests a plugin with no cluster: manifest builders, a harness around the operator's decisions, a conformance suite.

It needs pytest, which the extra `testing` brings."""

from rayop.testing.conformance import Conformance
from rayop.testing.harness import Harness
from rayop.testing.manifests import group, manifest, ray_cluster, ray_cron_job, ray_job, template

__all__ = ["Conformance", "Harness", "group", "manifest", "ray_cluster", "ray_cron_job", "ray_job", "template"]
