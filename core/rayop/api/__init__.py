"""The wire contract that all layers share: KubeRay's names, the kinds that are watched, and Kubernetes' shapes."""
