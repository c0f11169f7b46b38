"""Moving a service from one cluster, or one config, to the next."""
