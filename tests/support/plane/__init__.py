"""A real control plane in a private network, with stand-ins for the kubelet, DNS and Ray's HTTP APIs."""
