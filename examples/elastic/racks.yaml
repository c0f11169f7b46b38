# Replicas of four hosts, each under one of Volcano's tier-1 HyperNodes. Those that the autoscaler adds come whole.
#
#   rayop plan --batch-scheduler volcano -f examples/elastic/racks.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: racks
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.61.0
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - groupName: model
      replicas: 2
      minReplicas: 2
      maxReplicas: 8
      numOfHosts: 4
      template:
        metadata:
          labels:
            volcano.sh/network-topology-mode: hard
            volcano.sh/network-topology-highest-tier-allowed: "1"
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: "1", memory: 1Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "1", memory: 1Gi, nvidia.com/gpu: "1"}
