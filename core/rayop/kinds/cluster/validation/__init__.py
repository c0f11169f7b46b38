"""What is wrong with a RayCluster's spec, or will probably not do what its writer means."""
