"""What a RayJob does with its driver's log: it keeps the end, and watches for a stall."""
