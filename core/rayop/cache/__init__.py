"""What exists in the cluster, indexed: the store, slim pods and the pod index. It does no I/O."""
