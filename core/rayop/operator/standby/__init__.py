"""Keeps the leader from the workloads of another operator, a namespace at a time, until that operator goes."""
