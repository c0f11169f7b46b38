"""A service's RayClusters: making them, what is recorded of each, and retiring them."""
