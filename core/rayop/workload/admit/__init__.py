"""Asks a workload's plugins, and gathers what they say in a Gang."""
