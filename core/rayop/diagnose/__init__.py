"""Tells people what will happen and why it waits. It changes nothing in a cluster, and prints nothing itself."""
