"""The local cluster: a real control plane and real Ray in Linux namespaces, with no root and no Docker."""
