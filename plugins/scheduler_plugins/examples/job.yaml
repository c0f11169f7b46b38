# A head and two workers in one PodGroup, which the coscheduling plugin places whole or not at all.
#
#   rayop local run --config plugins/scheduler_plugins/examples/config.yaml plugins/scheduler_plugins/examples/job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: on-coscheduling
  labels:
    ray.io/gang-scheduling-enabled: "true"
spec:
  entrypoint: python -c "import ray; ray.init(); print('Ray has', len(ray.nodes()), 'nodes')"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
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
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
