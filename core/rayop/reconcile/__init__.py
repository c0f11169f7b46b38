"""From what exists to what to do about it, for RayCluster, RayJob and RayCronJob. Pure: `decide` is the way in."""
