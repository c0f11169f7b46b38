"""RayCronJob: a parent that makes one RayJob for each tick of its schedule."""
