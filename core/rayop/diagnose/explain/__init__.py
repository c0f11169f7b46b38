"""`rayop explain`: where a workload stands, and what blocks it."""
