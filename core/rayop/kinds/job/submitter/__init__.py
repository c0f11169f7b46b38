"""The pod or sidecar that hands a job to Ray and copies its log."""
