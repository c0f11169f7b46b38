"""RayCluster: its spec, its pods and other children, and its status."""
