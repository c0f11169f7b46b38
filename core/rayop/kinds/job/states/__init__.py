"""What a RayJob waits for and writes in each of its states."""
