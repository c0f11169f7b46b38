"""Gives the rig's fixtures to the core's tests and to each plugin's."""

pytest_plugins = ["support.plane.fixtures"]
