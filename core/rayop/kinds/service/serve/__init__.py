"""What a service asks of Ray Serve, and what it makes of the replies."""
