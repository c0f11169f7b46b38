"""A cluster's pods: how many there should be, and making, replacing and deleting them."""
