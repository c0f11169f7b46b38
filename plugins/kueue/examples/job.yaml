# A job that starts once Kueue has admitted it, submitter included, to a queue of 4 CPU and 6Gi.
#
#   rayop local run --config plugins/kueue/examples/config.yaml plugins/kueue/examples/job.yaml
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: "4"}
            - {name: memory, nominalQuota: 6Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: on-kueue
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  entrypoint: python -c "import ray; ray.init(); print('Ray has', len(ray.nodes()), 'nodes')"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {}  # where it is absent, Kueue's webhook writes a null, which KubeRay's CRDs refuse
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {cpu: "1", memory: 2Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
