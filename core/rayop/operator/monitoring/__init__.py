"""What the operator tells of itself: logs, events, metrics and health."""
