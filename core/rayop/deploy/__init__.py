"""What the operator needs in a cluster: its rights, and the objects that install it."""
