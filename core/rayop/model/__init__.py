"""The ray.io/v1 types, the configuration, validation, names and quantities."""
