"""Asks Ray's dashboards, beside the passes."""
