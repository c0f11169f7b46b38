"""What all kinds share: a pass's inputs and its plan, calling plugins, waits and the attempt record. It does no I/O."""
