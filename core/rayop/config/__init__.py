"""The operator's settings, and reading config files and manifests."""
