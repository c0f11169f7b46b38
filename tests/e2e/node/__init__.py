"""Real nodes, each a kubelet, containerd and kube-proxy in namespaces of their own. See ../README.md."""
