"""Keeps the cache current, and requeues the workloads that read what changed."""
