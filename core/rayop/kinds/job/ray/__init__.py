"""What a RayJob asks of Ray's Jobs API, and what it makes of the replies."""
