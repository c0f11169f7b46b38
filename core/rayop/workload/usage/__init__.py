"""What each attempt held, for how long, and to what use."""
