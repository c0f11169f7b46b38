"""A cluster's objects other than pods."""
