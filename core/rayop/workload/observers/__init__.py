"""What observers are told of a workload, and how that survives a restart."""
