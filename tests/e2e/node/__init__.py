"""A real kubelet, containerd, kube-proxy and CoreDNS in namespaces of their own. See ../README.md."""
