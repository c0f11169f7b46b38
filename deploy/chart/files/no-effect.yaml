# Written by deploy/generate.py. Do not edit.
values:
  operatorCommand: the command is always `rayop run`
  operatorComand: the command is always `rayop run`
  replicaCount: set replicas
  rbac: set rbacEnable
  createCustomResource: set crds.install
  ingress: the operator has no page to publish
featureGates:
- SidecarSubmitterRestart=true
- RayClusterMTLS=true
- KubernetesWAS=true
- RayClusterStatusConditions=false
env:
- ENABLE_WEBHOOKS
- USE_INGRESS_ON_OPENSHIFT
- RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV
