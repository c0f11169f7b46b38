"""`rayop doctor`: whether an installation can work."""
