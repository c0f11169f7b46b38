# A job that loses no step when it is suspended, preempted or drained. See README.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: checkpointing
spec:
  entrypoint: python /home/ray/program/train.py /checkpoints
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          terminationGracePeriodSeconds: 60
          containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              env: [{name: PYTHONPATH, value: /home/ray/program}]
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {cpu: "1", memory: 4Gi}
              volumeMounts: &mounts
                - {name: program, mountPath: /home/ray/program}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes: &volumes
            - {name: program, configMap: {name: checkpointing}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        template:
          spec:
            terminationGracePeriodSeconds: 60  # the notice. A checkpoint must fit into half of it
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                env: [{name: PYTHONPATH, value: /home/ray/program}]
                resources:
                  requests: {cpu: "1", memory: 2Gi}
                  limits: {cpu: "1", memory: 2Gi}
                volumeMounts: *mounts
            volumes: *volumes
