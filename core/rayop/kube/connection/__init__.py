"""Reaching an API server: credentials, requests and their replies."""
