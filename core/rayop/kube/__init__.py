"""The API server's client, informer, work queue and lease. Knows nothing of Ray."""
