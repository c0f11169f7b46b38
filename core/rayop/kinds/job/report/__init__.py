"""What the user sees of a RayJob."""
