"""What stands in for the kubelet, kube-proxy and DNS: it runs each container as a real process of this machine."""
