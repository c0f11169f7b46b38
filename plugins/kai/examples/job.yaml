# A head and two workers as one gang, in the queue that KAI's chart makes.
#
#   rayop local run --config plugins/kai/examples/config.yaml plugins/kai/examples/job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: on-kai
  labels:
    kai.scheduler/queue: default-queue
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
