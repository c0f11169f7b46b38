# A Serve application on a head and one worker. It answers with a greeting, and the name of the pod that gave it.
#
#   rayop local run examples/service.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter-program
data:
  greeter.py: |
    import socket

    from ray import serve


    @serve.deployment
    class Greeter:
        def reconfigure(self, config):
            self.greeting = config["greeting"]

        def __call__(self, request):
            return f"{self.greeting} from {socket.gethostname()}"


    app = Greeter.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: greeter
spec:
  # An edit here reaches the running cluster.
  serveConfigV2: |
    applications:
      - name: greeter
        import_path: greeter:app
        route_prefix: /
        deployments:
          - name: Greeter
            num_replicas: 1
            user_config: {greeting: Hello}
  # An edit here, such as a new image, starts a second cluster. Requests move to it once it can answer them.
  rayClusterConfig:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template: &template
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.61.0
              env:
                - {name: PYTHONPATH, value: /home/ray/program}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {cpu: "1", memory: 2Gi}
              volumeMounts:
                - {name: program, mountPath: /home/ray/program}
          volumes:
            - name: program
              configMap: {name: greeter-program}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        template: *template
