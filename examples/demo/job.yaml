# A head and two workers, placed as one gang. The program fails unless it runs on both workers.
#
#   rayop local run --config examples/demo/config.yaml examples/demo/job.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-program
data:
  main.py: |
    import socket

    import ray
    from ray.util.placement_group import placement_group
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


    @ray.remote(num_cpus=1)
    def sum_of_squares(numbers):
        return socket.gethostname(), sum(n * n for n in numbers)


    ray.init(logging_level="warning")
    # The head offers Ray no CPU, so these two bundles can only be on the two workers.
    group = placement_group([{"CPU": 1}, {"CPU": 1}], strategy="STRICT_SPREAD")
    halves = [range(1, 501), range(501, 1001)]
    results = ray.get([
        sum_of_squares.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, index)).remote(half)
        for index, half in enumerate(halves)
    ])
    for pod, part in results:
        print(f"{pod} computed {part}")
    workers = {pod for pod, _ in results} - {socket.gethostname()}
    assert len(workers) == 2, workers
    print(f"The squares of 1 to 1000 add up to {sum(part for _, part in results)}, computed on {len(workers)} workers")
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: demo
spec:
  entrypoint: python /home/ray/program/main.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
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
              volumeMounts:
                - {name: program, mountPath: /home/ray/program}
          volumes:
            - name: program
              configMap: {name: demo-program}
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
