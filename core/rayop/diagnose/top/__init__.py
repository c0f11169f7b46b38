"""`rayop top`: who holds what, and who waits for it."""
