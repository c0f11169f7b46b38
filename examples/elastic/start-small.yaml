# The job wants four workers and one more of low priority, and its queue has room for the head and two. It starts
# with those, and would get the rest as quota came free. It takes the real vc-scheduler on PATH to enforce the queue.
#
#   rayop local run --batch-scheduler volcano --variant preempt examples/elastic/start-small.yaml
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: three-cpus
spec:
  capability: {cpu: "3"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: spot
value: -10
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: start-small
  labels:
    volcano.sh/queue-name: three-cpus
  annotations:
    rayop.io/start-at-min-replicas: "true"
    rayop.io/requeue-after-seconds: "60"
spec:
  submissionMode: HTTPMode
  shutdownAfterJobFinishes: true
  entrypoint: python -c "import ray; ray.init(); print('Ray has', len(ray.nodes()), 'nodes')"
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
        replicas: 4
        minReplicas: 2
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
      - groupName: spot
        replicas: 1
        minReplicas: 0
        template:
          metadata:
            labels:
              ray.io/priority-class-name: spot
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
