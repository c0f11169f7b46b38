# A program asks for three workers. Ray prefers the GPU group, but the queue has one GPU. After ten seconds of refusal,
# rayop turns Ray's autoscaler to the CPU group.
#
#   rayop local run --config plugins/kueue/examples/config.yaml --variant external \
#     --capacity nvidia.com/gpu=8 plugins/kueue/examples/elastic.yaml
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: one-gpu
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: "8"}
            - {name: memory, nominalQuota: 16Gi}
            - {name: nvidia.com/gpu, nominalQuota: "1"}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: one-gpu
spec:
  clusterQueue: one-gpu
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fall-back
  labels:
    kueue.x-k8s.io/queue-name: one-gpu
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
    rayop.io/fall-back-after-seconds: "10"
spec:
  submissionMode: HTTPMode
  shutdownAfterJobFinishes: true
  entrypoint: |-
    python -c "
    import time, ray
    ray.init(logging_level=40)
    began = time.time()
    ray.get(ray.util.placement_group([{'CPU': 1}] * 3).ready())
    groups = sorted(node['Labels']['ray.io/node-group'] for node in ray.nodes() if node['Alive'])
    print('Ray has', *groups, 'after', round(time.time() - began), 's')"
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {cpu: "1", memory: 2Gi}
    workerGroupSpecs:
      - groupName: gpu
        priority: 1
        minReplicas: 0
        maxReplicas: 3
        # The program uses no GPU. Ray would otherwise keep these nodes for work that does.
        rayStartParams: {num-gpus: "0"}
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "1", memory: 1Gi, nvidia.com/gpu: "1"}
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 3
        rayStartParams: {}  # where it is absent, Kueue's webhook writes a null, which KubeRay's CRDs refuse
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
