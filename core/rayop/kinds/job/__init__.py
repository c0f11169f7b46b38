"""RayJob: its spec, and the state machine that takes each attempt from its start to its end."""
