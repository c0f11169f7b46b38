# Written by deploy/generate.py. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rayjobs.ray.io
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ray.io
  scope: Namespaced
  names:
    kind: RayJob
    listKind: RayJobList
    plural: rayjobs
    singular: rayjob
    categories:
    - all
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: job status
      type: string
      jsonPath: .status.jobStatus
    - name: deployment status
      type: string
      jsonPath: .status.jobDeploymentStatus
    - name: ray cluster name
      type: string
      jsonPath: .status.rayClusterName
    - name: start time
      type: string
      jsonPath: .status.startTime
    - name: end time
      type: string
      jsonPath: .status.endTime
    - name: age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: queue
      type: string
      jsonPath: .status.queue
    - name: message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: One Ray job, on a cluster of its own or on an existing one.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is wanted.
            type: object
            properties:
              submissionMode:
                type: string
                default: K8sJobMode
                description: 'Who submits: K8sJobMode (a Job), HTTPMode (the operator), SidecarMode (the head pod), InteractiveMode
                  (you).'
              entrypoint:
                type: string
                description: The shell command or script to run. All of it runs in Ray.
              runtimeEnvYAML:
                type: string
                description: Ray's runtime environment, as a YAML map.
              metadata:
                type: object
                additionalProperties:
                  type: string
                description: Metadata for Ray's record of the job.
              jobId:
                type: string
                description: 'Ray''s submission id. Absent: a new one for each attempt.'
              entrypointNumCpus:
                type: number
                description: CPUs that Ray reserves for the entrypoint.
              entrypointNumGpus:
                type: number
                description: GPUs that Ray reserves for the entrypoint.
              entrypointResources:
                type: string
                description: Other resources that Ray reserves for the entrypoint, as a JSON object.
              rayClusterSpec:
                type: object
                properties:
                  headGroupSpec:
                    type: object
                    properties:
                      template:
                        type: object
                        properties:
                          metadata:
                            type: object
                            properties:
                              name:
                                type: string
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            type: object
                            properties:
                              containers:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    image:
                                      type: string
                                    command:
                                      type: array
                                      items:
                                        type: string
                                    args:
                                      type: array
                                      items:
                                        type: string
                                    env:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                          valueFrom:
                                            type: object
                                            properties:
                                              secretKeyRef:
                                                type: object
                                                properties:
                                                  name:
                                                    type: string
                                                  key:
                                                    type: string
                                                x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        x-kubernetes-preserve-unknown-fields: true
                                    envFrom:
                                      type: array
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                    ports:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          containerPort:
                                            type: integer
                                            format: int32
                                          name:
                                            type: string
                                          protocol:
                                            type: string
                                        required:
                                        - containerPort
                                        x-kubernetes-preserve-unknown-fields: true
                                    resources:
                                      type: object
                                      properties:
                                        requests:
                                          type: object
                                          additionalProperties:
                                            x-kubernetes-preserve-unknown-fields: true
                                        limits:
                                          type: object
                                          additionalProperties:
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    volumeMounts:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          mountPath:
                                            type: string
                                        required:
                                        - name
                                        - mountPath
                                        x-kubernetes-preserve-unknown-fields: true
                                    restartPolicy:
                                      type: string
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                              initContainers:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    image:
                                      type: string
                                    command:
                                      type: array
                                      items:
                                        type: string
                                    args:
                                      type: array
                                      items:
                                        type: string
                                    env:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                          valueFrom:
                                            type: object
                                            properties:
                                              secretKeyRef:
                                                type: object
                                                properties:
                                                  name:
                                                    type: string
                                                  key:
                                                    type: string
                                                x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        x-kubernetes-preserve-unknown-fields: true
                                    envFrom:
                                      type: array
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                    ports:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          containerPort:
                                            type: integer
                                            format: int32
                                          name:
                                            type: string
                                          protocol:
                                            type: string
                                        required:
                                        - containerPort
                                        x-kubernetes-preserve-unknown-fields: true
                                    resources:
                                      type: object
                                      properties:
                                        requests:
                                          type: object
                                          additionalProperties:
                                            x-kubernetes-preserve-unknown-fields: true
                                        limits:
                                          type: object
                                          additionalProperties:
                                            x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    volumeMounts:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          mountPath:
                                            type: string
                                        required:
                                        - name
                                        - mountPath
                                        x-kubernetes-preserve-unknown-fields: true
                                    restartPolicy:
                                      type: string
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                              volumes:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                              resources:
                                type: object
                                properties:
                                  requests:
                                    type: object
                                    additionalProperties:
                                      x-kubernetes-preserve-unknown-fields: true
                                  limits:
                                    type: object
                                    additionalProperties:
                                      x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              overhead:
                                type: object
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                type: object
                                additionalProperties:
                                  type: string
                              tolerations:
                                type: array
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              schedulingGates:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                              restartPolicy:
                                type: string
                              runtimeClassName:
                                type: string
                              serviceAccountName:
                                type: string
                              priorityClassName:
                                type: string
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                        description: The pod template. Its first container runs Ray.
                      rayStartParams:
                        additionalProperties:
                          type: string
                        x-kubernetes-preserve-unknown-fields: true
                        description: Flags for `ray start`, without their dashes. The shell expands them.
                      resources:
                        type: object
                        additionalProperties:
                          type: string
                        description: The resources that each node offers to Ray. They beat those read from the container.
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Labels for the pods and for Ray's nodes.
                      serviceType:
                        type: string
                        description: The head Service's type. Empty or ClusterIP gives a headless one.
                      headService:
                        type: object
                        properties:
                          metadata:
                            type: object
                            properties:
                              name:
                                type: string
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            type: object
                            properties:
                              type:
                                type: string
                              ports:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    port:
                                      type: integer
                                      format: int32
                                    name:
                                      type: string
                                  required:
                                  - port
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                        description: A whole Service to start from. Its selector is replaced.
                      enableIngress:
                        type: boolean
                        description: Make an Ingress for the dashboard.
                      ingressOptions:
                        type: object
                        properties:
                          host:
                            type: string
                            description: The host name that the rule matches.
                          path:
                            type: string
                            description: The path that leads to the dashboard.
                          pathType:
                            type: string
                            enum:
                            - Exact
                            - Prefix
                            - ImplementationSpecific
                            description: How the path is matched.
                          tls:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            description: The Ingress's TLS entries.
                        description: The Ingress's host, path and TLS.
                    description: The head pod and its Service.
                  workerGroupSpecs:
                    type: array
                    items:
                      type: object
                      properties:
                        template:
                          type: object
                          properties:
                            metadata:
                              type: object
                              properties:
                                name:
                                  type: string
                                labels:
                                  type: object
                                  additionalProperties:
                                    type: string
                                annotations:
                                  type: object
                                  additionalProperties:
                                    type: string
                              x-kubernetes-preserve-unknown-fields: true
                            spec:
                              type: object
                              properties:
                                containers:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      image:
                                        type: string
                                      command:
                                        type: array
                                        items:
                                          type: string
                                      args:
                                        type: array
                                        items:
                                          type: string
                                      env:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                            valueFrom:
                                              type: object
                                              properties:
                                                secretKeyRef:
                                                  type: object
                                                  properties:
                                                    name:
                                                      type: string
                                                    key:
                                                      type: string
                                                  x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-preserve-unknown-fields: true
                                          required:
                                          - name
                                          x-kubernetes-preserve-unknown-fields: true
                                      envFrom:
                                        type: array
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      ports:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            containerPort:
                                              type: integer
                                              format: int32
                                            name:
                                              type: string
                                            protocol:
                                              type: string
                                          required:
                                          - containerPort
                                          x-kubernetes-preserve-unknown-fields: true
                                      resources:
                                        type: object
                                        properties:
                                          requests:
                                            type: object
                                            additionalProperties:
                                              x-kubernetes-preserve-unknown-fields: true
                                          limits:
                                            type: object
                                            additionalProperties:
                                              x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-preserve-unknown-fields: true
                                      volumeMounts:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            name:
                                              type: string
                                            mountPath:
                                              type: string
                                          required:
                                          - name
                                          - mountPath
                                          x-kubernetes-preserve-unknown-fields: true
                                      restartPolicy:
                                        type: string
                                    required:
                                    - name
                                    x-kubernetes-preserve-unknown-fields: true
                                initContainers:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      image:
                                        type: string
                                      command:
                                        type: array
                                        items:
                                          type: string
                                      args:
                                        type: array
                                        items:
                                          type: string
                                      env:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                            valueFrom:
                                              type: object
                                              properties:
                                                secretKeyRef:
                                                  type: object
                                                  properties:
                                                    name:
                                                      type: string
                                                    key:
                                                      type: string
                                                  x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-preserve-unknown-fields: true
                                          required:
                                          - name
                                          x-kubernetes-preserve-unknown-fields: true
                                      envFrom:
                                        type: array
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      ports:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            containerPort:
                                              type: integer
                                              format: int32
                                            name:
                                              type: string
                                            protocol:
                                              type: string
                                          required:
                                          - containerPort
                                          x-kubernetes-preserve-unknown-fields: true
                                      resources:
                                        type: object
                                        properties:
                                          requests:
                                            type: object
                                            additionalProperties:
                                              x-kubernetes-preserve-unknown-fields: true
                                          limits:
                                            type: object
                                            additionalProperties:
                                              x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-preserve-unknown-fields: true
                                      volumeMounts:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            name:
                                              type: string
                                            mountPath:
                                              type: string
                                          required:
                                          - name
                                          - mountPath
                                          x-kubernetes-preserve-unknown-fields: true
                                      restartPolicy:
                                        type: string
                                    required:
                                    - name
                                    x-kubernetes-preserve-unknown-fields: true
                                volumes:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    x-kubernetes-preserve-unknown-fields: true
                                resources:
                                  type: object
                                  properties:
                                    requests:
                                      type: object
                                      additionalProperties:
                                        x-kubernetes-preserve-unknown-fields: true
                                    limits:
                                      type: object
                                      additionalProperties:
                                        x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                overhead:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                nodeSelector:
                                  type: object
                                  additionalProperties:
                                    type: string
                                tolerations:
                                  type: array
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                schedulingGates:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    x-kubernetes-preserve-unknown-fields: true
                                restartPolicy:
                                  type: string
                                runtimeClassName:
                                  type: string
                                serviceAccountName:
                                  type: string
                                priorityClassName:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                          description: The pod template. Its first container runs Ray.
                        rayStartParams:
                          additionalProperties:
                            type: string
                          x-kubernetes-preserve-unknown-fields: true
                          description: Flags for `ray start`, without their dashes. The shell expands them.
                        resources:
                          type: object
                          additionalProperties:
                            type: string
                          description: The resources that each node offers to Ray. They beat those read from the container.
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                          description: Labels for the pods and for Ray's nodes.
                        groupName:
                          type: string
                          description: Unique within the cluster.
                        replicas:
                          type: integer
                          format: int32
                          default: 0
                          description: How many replicas to run, held between minReplicas and maxReplicas.
                        minReplicas:
                          type: integer
                          format: int32
                          default: 0
                          description: The fewest replicas. Under autoscaling, this is the group's part of the gang.
                        maxReplicas:
                          type: integer
                          format: int32
                          default: 2147483647
                          description: The most replicas.
                        numOfHosts:
                          type: integer
                          format: int32
                          default: 1
                          description: Pods in each replica. They come and go together.
                        priority:
                          type: integer
                          format: int32
                          default: 0
                          description: Autoscaler v2 prefers the group with the higher number.
                        idleTimeoutSeconds:
                          type: integer
                          format: int32
                          description: How long autoscaler v2 keeps an idle node of this group.
                        suspend:
                          type: boolean
                          description: Delete the group's pods and make no more.
                        scaleStrategy:
                          type: object
                          properties:
                            workersToDelete:
                              type: array
                              items:
                                type: string
                              description: Pods of this group to delete. Ray's autoscaler writes and clears the list.
                          description: Which pods go when the group shrinks.
                      required:
                      - template
                      - groupName
                    description: The groups of workers.
                  rayVersion:
                    type: string
                    description: The version of Ray in the images. It decides the probes and the default for auth.
                  suspend:
                    type: boolean
                    description: Delete all pods and make no more.
                  idleSuspend:
                    type: boolean
                    description: As suspend, but set for an idle cluster. Set it to false to resume.
                  idleTerminationOptions:
                    type: object
                    properties:
                      timeoutSeconds:
                        type: integer
                        format: int32
                        description: How long Ray may have no driver. Detached actors, such as Serve's, do not count as one.
                      policy:
                        type: string
                        enum:
                        - Suspend
                        - Delete
                        description: 'Suspend sets idleSuspend, and Delete deletes the RayCluster. Absent: Suspend.'
                    required:
                    - timeoutSeconds
                    description: Have autoscaler v2 of Ray 2.61 or later end a standalone cluster that has no driver.
                  managedBy:
                    type: string
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: the field is immutable
                    - rule: self in ['ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue']
                      message: use one of 'ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue'
                    description: The controller in charge. rayop leaves MultiKueue's objects alone.
                  enableInTreeAutoscaling:
                    type: boolean
                    description: Run Ray's autoscaler beside the head.
                  autoscalerOptions:
                    type: object
                    properties:
                      version:
                        type: string
                        enum:
                        - v1
                        - v2
                        description: 'Which of Ray''s autoscalers runs. Absent: Ray chooses.'
                      idleTimeoutSeconds:
                        type: integer
                        format: int32
                        description: How long an idle node is kept. Ray's default is 60.
                      upscalingMode:
                        type: string
                        enum:
                        - Default
                        - Aggressive
                        - Conservative
                        description: Conservative limits how many pods may be pending at once.
                      image:
                        type: string
                        description: Replaces the sidecar's image, which is the head's.
                      imagePullPolicy:
                        type: string
                        description: Replaces the sidecar's pull policy.
                      resources:
                        type: object
                        properties:
                          requests:
                            type: object
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                          limits:
                            type: object
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                        description: Replaces the sidecar's 500m CPU and 512Mi.
                      securityContext:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: The sidecar's security context.
                      command:
                        type: array
                        items:
                          type: string
                        description: Replaces the sidecar's command.
                      args:
                        type: array
                        items:
                          type: string
                        description: Replaces the sidecar's arguments.
                      env:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              type: object
                              properties:
                                secretKeyRef:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    key:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                        description: Added to the sidecar.
                      envFrom:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: Added to the sidecar.
                      volumeMounts:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            mountPath:
                              type: string
                          required:
                          - name
                          - mountPath
                          x-kubernetes-preserve-unknown-fields: true
                        description: Added to the sidecar.
                    description: The autoscaler's settings and sidecar.
                  headServiceAnnotations:
                    type: object
                    additionalProperties:
                      type: string
                    description: Annotations for the head Service.
                  upgradeStrategy:
                    type: object
                    properties:
                      type:
                        type: string
                        enum:
                        - Recreate
                        - None
                        description: Recreate replaces all pods after an edit that would change one. None changes new pods
                          only.
                    description: What an edit does to running pods.
                  authOptions:
                    type: object
                    properties:
                      mode:
                        type: string
                        enum:
                        - disabled
                        - token
                        description: 'Whether Ray asks its clients for a token. Absent: token.'
                      secretName:
                        type: string
                        description: 'A Secret whose key auth_token is the token. Absent: one is made, named as the cluster.'
                      enableK8sTokenAuth:
                        type: boolean
                        description: Have Ray check Kubernetes service account tokens instead.
                    description: Ray's token authentication.
                  gcsFaultToleranceOptions:
                    type: object
                    properties:
                      backend:
                        type: string
                        enum:
                        - redis
                        - rocksdb
                        x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: the field is immutable
                        description: Where the GCS keeps its state. rocksdb needs the feature gate GCSFaultToleranceEmbeddedStorage.
                      redisAddress:
                        type: string
                        description: Redis's host:port, or a redis:// or rediss:// URL.
                      externalStorageNamespace:
                        type: string
                        description: 'The prefix of this cluster''s keys. Absent: the cluster''s UID.'
                      redisUsername:
                        type: object
                        properties:
                          value:
                            type: string
                            description: The text itself.
                          valueFrom:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: Where to read it, as for an environment variable.
                        description: The Redis user.
                      redisPassword:
                        type: object
                        properties:
                          value:
                            type: string
                            description: The text itself.
                          valueFrom:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: Where to read it, as for an environment variable.
                        description: The Redis password.
                      storage:
                        type: object
                        properties:
                          claimName:
                            type: string
                            description: 'A PersistentVolumeClaim of your own, which is never made or deleted. Absent: <cluster>-gcs-pvc
                              is made.'
                          size:
                            x-kubernetes-preserve-unknown-fields: true
                            description: 'The size of the claim that is made. Absent: 1Gi.'
                          storageClassName:
                            type: string
                            description: The class of the claim that is made.
                          accessModes:
                            type: array
                            items:
                              type: string
                            description: 'The access modes of the claim that is made. Absent: ReadWriteOnce.'
                          subPath:
                            type: string
                            description: The folder of the volume that holds the state.
                          deletionPolicy:
                            type: string
                            enum:
                            - DeleteWithCluster
                            - Retain
                            description: Retain keeps the claim that is made, and the next cluster of this name starts from
                              its state.
                        description: The volume of the rocksdb backend.
                    description: Keep the GCS's state in Redis or on a volume, so that the head can restart.
                  networkPolicy:
                    type: object
                    properties:
                      mode:
                        type: string
                        enum:
                        - DenyAll
                        - DenyAllIngress
                        - DenyAllEgress
                        default: DenyAll
                        description: Which directions are closed, but for the cluster's own traffic and the rules.
                      head:
                        type: object
                        properties:
                          ingressRules:
                            type: array
                            items:
                              type: object
                              properties:
                                ports:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      protocol:
                                        type: string
                                        description: TCP, UDP or SCTP.
                                      port:
                                        x-kubernetes-preserve-unknown-fields: true
                                        description: 'A number or a name. Absent: every port.'
                                      endPort:
                                        type: integer
                                        format: int32
                                        description: The last port of a range.
                                  description: 'Empty: every port.'
                                from:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      podSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                      namespaceSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Namespaces.
                                      ipBlock:
                                        type: object
                                        properties:
                                          cidr:
                                            type: string
                                            description: A range of addresses.
                                          except:
                                            type: array
                                            items:
                                              type: string
                                            description: Ranges to leave out of it.
                                        required:
                                        - cidr
                                        description: Addresses.
                                  description: 'Empty: every source.'
                            description: What else may come in, as in a NetworkPolicy.
                          egressRules:
                            type: array
                            items:
                              type: object
                              properties:
                                ports:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      protocol:
                                        type: string
                                        description: TCP, UDP or SCTP.
                                      port:
                                        x-kubernetes-preserve-unknown-fields: true
                                        description: 'A number or a name. Absent: every port.'
                                      endPort:
                                        type: integer
                                        format: int32
                                        description: The last port of a range.
                                  description: 'Empty: every port.'
                                to:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      podSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                      namespaceSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Namespaces.
                                      ipBlock:
                                        type: object
                                        properties:
                                          cidr:
                                            type: string
                                            description: A range of addresses.
                                          except:
                                            type: array
                                            items:
                                              type: string
                                            description: Ranges to leave out of it.
                                        required:
                                        - cidr
                                        description: Addresses.
                                  description: 'Empty: every destination.'
                            description: What else may go out, as in a NetworkPolicy.
                        description: The head's rules.
                      worker:
                        type: object
                        properties:
                          ingressRules:
                            type: array
                            items:
                              type: object
                              properties:
                                ports:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      protocol:
                                        type: string
                                        description: TCP, UDP or SCTP.
                                      port:
                                        x-kubernetes-preserve-unknown-fields: true
                                        description: 'A number or a name. Absent: every port.'
                                      endPort:
                                        type: integer
                                        format: int32
                                        description: The last port of a range.
                                  description: 'Empty: every port.'
                                from:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      podSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                      namespaceSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Namespaces.
                                      ipBlock:
                                        type: object
                                        properties:
                                          cidr:
                                            type: string
                                            description: A range of addresses.
                                          except:
                                            type: array
                                            items:
                                              type: string
                                            description: Ranges to leave out of it.
                                        required:
                                        - cidr
                                        description: Addresses.
                                  description: 'Empty: every source.'
                            description: What else may come in, as in a NetworkPolicy.
                          egressRules:
                            type: array
                            items:
                              type: object
                              properties:
                                ports:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      protocol:
                                        type: string
                                        description: TCP, UDP or SCTP.
                                      port:
                                        x-kubernetes-preserve-unknown-fields: true
                                        description: 'A number or a name. Absent: every port.'
                                      endPort:
                                        type: integer
                                        format: int32
                                        description: The last port of a range.
                                  description: 'Empty: every port.'
                                to:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      podSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                      namespaceSelector:
                                        type: object
                                        properties:
                                          matchLabels:
                                            type: object
                                            additionalProperties:
                                              type: string
                                            description: Labels that must all be there.
                                          matchExpressions:
                                            type: array
                                            items:
                                              type: object
                                              properties:
                                                key:
                                                  type: string
                                                  description: The label's key.
                                                operator:
                                                  type: string
                                                  description: In, NotIn, Exists or DoesNotExist.
                                                values:
                                                  type: array
                                                  items:
                                                    type: string
                                                  description: For In and NotIn.
                                              required:
                                              - key
                                              - operator
                                            description: Requirements that must all hold.
                                        description: Namespaces.
                                      ipBlock:
                                        type: object
                                        properties:
                                          cidr:
                                            type: string
                                            description: A range of addresses.
                                          except:
                                            type: array
                                            items:
                                              type: string
                                            description: Ranges to leave out of it.
                                        required:
                                        - cidr
                                        description: Addresses.
                                  description: 'Empty: every destination.'
                            description: What else may go out, as in a NetworkPolicy.
                        description: The rules of each worker group that has no entry in workerGroups.
                      workerGroups:
                        type: array
                        items:
                          type: object
                          properties:
                            ingressRules:
                              type: array
                              items:
                                type: object
                                properties:
                                  ports:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        protocol:
                                          type: string
                                          description: TCP, UDP or SCTP.
                                        port:
                                          x-kubernetes-preserve-unknown-fields: true
                                          description: 'A number or a name. Absent: every port.'
                                        endPort:
                                          type: integer
                                          format: int32
                                          description: The last port of a range.
                                    description: 'Empty: every port.'
                                  from:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        podSelector:
                                          type: object
                                          properties:
                                            matchLabels:
                                              type: object
                                              additionalProperties:
                                                type: string
                                              description: Labels that must all be there.
                                            matchExpressions:
                                              type: array
                                              items:
                                                type: object
                                                properties:
                                                  key:
                                                    type: string
                                                    description: The label's key.
                                                  operator:
                                                    type: string
                                                    description: In, NotIn, Exists or DoesNotExist.
                                                  values:
                                                    type: array
                                                    items:
                                                      type: string
                                                    description: For In and NotIn.
                                                required:
                                                - key
                                                - operator
                                              description: Requirements that must all hold.
                                          description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                        namespaceSelector:
                                          type: object
                                          properties:
                                            matchLabels:
                                              type: object
                                              additionalProperties:
                                                type: string
                                              description: Labels that must all be there.
                                            matchExpressions:
                                              type: array
                                              items:
                                                type: object
                                                properties:
                                                  key:
                                                    type: string
                                                    description: The label's key.
                                                  operator:
                                                    type: string
                                                    description: In, NotIn, Exists or DoesNotExist.
                                                  values:
                                                    type: array
                                                    items:
                                                      type: string
                                                    description: For In and NotIn.
                                                required:
                                                - key
                                                - operator
                                              description: Requirements that must all hold.
                                          description: Namespaces.
                                        ipBlock:
                                          type: object
                                          properties:
                                            cidr:
                                              type: string
                                              description: A range of addresses.
                                            except:
                                              type: array
                                              items:
                                                type: string
                                              description: Ranges to leave out of it.
                                          required:
                                          - cidr
                                          description: Addresses.
                                    description: 'Empty: every source.'
                              description: What else may come in, as in a NetworkPolicy.
                            egressRules:
                              type: array
                              items:
                                type: object
                                properties:
                                  ports:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        protocol:
                                          type: string
                                          description: TCP, UDP or SCTP.
                                        port:
                                          x-kubernetes-preserve-unknown-fields: true
                                          description: 'A number or a name. Absent: every port.'
                                        endPort:
                                          type: integer
                                          format: int32
                                          description: The last port of a range.
                                    description: 'Empty: every port.'
                                  to:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        podSelector:
                                          type: object
                                          properties:
                                            matchLabels:
                                              type: object
                                              additionalProperties:
                                                type: string
                                              description: Labels that must all be there.
                                            matchExpressions:
                                              type: array
                                              items:
                                                type: object
                                                properties:
                                                  key:
                                                    type: string
                                                    description: The label's key.
                                                  operator:
                                                    type: string
                                                    description: In, NotIn, Exists or DoesNotExist.
                                                  values:
                                                    type: array
                                                    items:
                                                      type: string
                                                    description: For In and NotIn.
                                                required:
                                                - key
                                                - operator
                                              description: Requirements that must all hold.
                                          description: Pods, in the cluster's namespace unless namespaceSelector is set.
                                        namespaceSelector:
                                          type: object
                                          properties:
                                            matchLabels:
                                              type: object
                                              additionalProperties:
                                                type: string
                                              description: Labels that must all be there.
                                            matchExpressions:
                                              type: array
                                              items:
                                                type: object
                                                properties:
                                                  key:
                                                    type: string
                                                    description: The label's key.
                                                  operator:
                                                    type: string
                                                    description: In, NotIn, Exists or DoesNotExist.
                                                  values:
                                                    type: array
                                                    items:
                                                      type: string
                                                    description: For In and NotIn.
                                                required:
                                                - key
                                                - operator
                                              description: Requirements that must all hold.
                                          description: Namespaces.
                                        ipBlock:
                                          type: object
                                          properties:
                                            cidr:
                                              type: string
                                              description: A range of addresses.
                                            except:
                                              type: array
                                              items:
                                                type: string
                                              description: Ranges to leave out of it.
                                          required:
                                          - cidr
                                          description: Addresses.
                                    description: 'Empty: every destination.'
                              description: What else may go out, as in a NetworkPolicy.
                            groupName:
                              type: string
                              description: The worker group.
                          required:
                          - groupName
                        description: Rules for single groups. They replace those of `worker`.
                    description: Isolate the pods with NetworkPolicies. It needs the feature gate RayClusterNetworkPolicy.
                  tlsOptions:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: An alpha feature of KubeRay. rayop refuses it when enabled.
                  historyServerOptions:
                    type: object
                    properties:
                      collectorOptions:
                        type: object
                        properties:
                          image:
                            type: string
                            description: The collector's image. It is required.
                          imagePullPolicy:
                            type: string
                            description: 'Absent: IfNotPresent.'
                          resources:
                            type: object
                            properties:
                              requests:
                                type: object
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                              limits:
                                type: object
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                            description: Replaces the requests of 50m CPU and 64Mi, and the limits of 200m and 256Mi.
                          env:
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                                valueFrom:
                                  type: object
                                  properties:
                                    secretKeyRef:
                                      type: object
                                      properties:
                                        name:
                                          type: string
                                        key:
                                          type: string
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              x-kubernetes-preserve-unknown-fields: true
                            description: STORAGE_BACKEND, and the variables that that backend needs.
                        description: The container that ships each Ray pod's logs and events to object storage.
                    description: Collect what Ray's history server shows. It needs the feature gate RayClusterHistoryServer.
                required:
                - headGroupSpec
                description: The cluster to make for each attempt.
              clusterSelector:
                type: object
                additionalProperties:
                  type: string
                description: Run on the existing cluster that the key ray.io/cluster names.
              submitterPodTemplate:
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      name:
                        type: string
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    properties:
                      containers:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            image:
                              type: string
                            command:
                              type: array
                              items:
                                type: string
                            args:
                              type: array
                              items:
                                type: string
                            env:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    type: object
                                    properties:
                                      secretKeyRef:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          key:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                x-kubernetes-preserve-unknown-fields: true
                            envFrom:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            ports:
                              type: array
                              items:
                                type: object
                                properties:
                                  containerPort:
                                    type: integer
                                    format: int32
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                x-kubernetes-preserve-unknown-fields: true
                            resources:
                              type: object
                              properties:
                                requests:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                limits:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            volumeMounts:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  mountPath:
                                    type: string
                                required:
                                - name
                                - mountPath
                                x-kubernetes-preserve-unknown-fields: true
                            restartPolicy:
                              type: string
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                      initContainers:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            image:
                              type: string
                            command:
                              type: array
                              items:
                                type: string
                            args:
                              type: array
                              items:
                                type: string
                            env:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    type: object
                                    properties:
                                      secretKeyRef:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          key:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                x-kubernetes-preserve-unknown-fields: true
                            envFrom:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            ports:
                              type: array
                              items:
                                type: object
                                properties:
                                  containerPort:
                                    type: integer
                                    format: int32
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                x-kubernetes-preserve-unknown-fields: true
                            resources:
                              type: object
                              properties:
                                requests:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                limits:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            volumeMounts:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  mountPath:
                                    type: string
                                required:
                                - name
                                - mountPath
                                x-kubernetes-preserve-unknown-fields: true
                            restartPolicy:
                              type: string
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                      volumes:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                      resources:
                        type: object
                        properties:
                          requests:
                            type: object
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                          limits:
                            type: object
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      overhead:
                        type: object
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        type: object
                        additionalProperties:
                          type: string
                      tolerations:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      schedulingGates:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      serviceAccountName:
                        type: string
                      priorityClassName:
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
                description: Replaces the submitter's pod. With no command, its first container gets the usual script.
              submitterConfig:
                type: object
                properties:
                  backoffLimit:
                    type: integer
                    format: int32
                    description: 'How often the submitter''s pod is retried. Absent: 2.'
                description: The submitter Job's settings.
              backoffLimit:
                type: integer
                format: int32
                default: 0
                description: Extra attempts after a failure, by default each on a new cluster.
              activeDeadlineSeconds:
                type: integer
                format: int32
                description: Fail the job when an attempt has lasted this long.
              preRunningDeadlineSeconds:
                type: integer
                format: int32
                minimum: 1
                description: Fail an attempt that is not running after this long.
              suspend:
                type: boolean
                description: End the attempt and start no other. It is not counted as a failure.
              shutdownAfterJobFinishes:
                type: boolean
                description: Delete the cluster when the job ends.
              ttlSecondsAfterFinished:
                type: integer
                format: int32
                default: 0
                description: How long after the job's end that happens.
              deletionStrategy:
                type: object
                properties:
                  onSuccess:
                    type: object
                    properties:
                      policy:
                        type: string
                        enum:
                        - DeleteCluster
                        - DeleteWorkers
                        - DeleteSelf
                        - DeleteNone
                        description: What to delete, after ttlSecondsAfterFinished.
                    description: The older form, for a job that succeeded.
                  onFailure:
                    type: object
                    properties:
                      policy:
                        type: string
                        enum:
                        - DeleteCluster
                        - DeleteWorkers
                        - DeleteSelf
                        - DeleteNone
                        description: What to delete, after ttlSecondsAfterFinished.
                    description: The older form, for a job that ended any other way.
                  deletionRules:
                    type: array
                    items:
                      type: object
                      properties:
                        policy:
                          type: string
                          enum:
                          - DeleteCluster
                          - DeleteWorkers
                          - DeleteSelf
                          - DeleteNone
                          description: What to delete.
                        condition:
                          type: object
                          properties:
                            jobStatus:
                              type: string
                              enum:
                              - SUCCEEDED
                              - FAILED
                              description: Match this verdict of Ray's. A stopped job matches FAILED.
                            jobDeploymentStatus:
                              type: string
                              enum:
                              - Failed
                              description: Match any failure, Ray's or not.
                            ttlSeconds:
                              type: integer
                              format: int32
                              default: 0
                              minimum: 0
                              description: How long after the job's end the rule is due.
                          x-kubernetes-validations:
                          - rule: has(self.jobStatus) != has(self.jobDeploymentStatus)
                            message: set one of jobStatus and jobDeploymentStatus
                          description: When to delete it.
                      required:
                      - policy
                      - condition
                    minItems: 1
                    description: Of the rules that are due, the one that deletes the most applies.
                x-kubernetes-validations:
                - rule: 'has(self.deletionRules) ? !has(self.onSuccess) && !has(self.onFailure) : has(self.onSuccess) && has(self.onFailure)'
                  message: set either deletionRules, or both onSuccess and onFailure
                description: What to delete after the job's end, by how it ended.
              managedBy:
                type: string
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: the field is immutable
                - rule: self in ['ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue']
                  message: use one of 'ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue'
                description: The controller in charge. rayop leaves MultiKueue's objects alone.
          status:
            description: What the operator last saw.
            type: object
            properties:
              jobDeploymentStatus:
                type: string
                description: Initializing, Waiting, Running, Suspending, Suspended, Retrying, Complete, Failed or ValidationFailed.
              jobStatus:
                type: string
                description: 'What Ray says: PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED.'
              reason:
                type: string
                description: Why the job failed, in one word.
              message:
                type: string
                description: Why the job waits or failed; else Ray's own message.
              jobId:
                type: string
                description: Ray's submission id for this attempt.
              rayClusterName:
                type: string
                description: This attempt's cluster.
              dashboardURL:
                type: string
                description: The host and port of that cluster's dashboard.
              startTime:
                type: string
                format: date-time
                description: When this attempt began.
              endTime:
                type: string
                format: date-time
                description: When the job became Complete or Failed.
              succeeded:
                type: integer
                format: int32
                default: 0
                description: Attempts that succeeded.
              failed:
                type: integer
                format: int32
                default: 0
                description: Attempts that failed.
              rayJobInfo:
                type: object
                properties:
                  startTime:
                    type: string
                    format: date-time
                    description: When Ray started the job.
                  endTime:
                    type: string
                    format: date-time
                    description: When it ended in Ray.
                description: Ray's own times.
              rayClusterStatus:
                type: object
                properties:
                  state:
                    type: string
                    description: ready, suspended, or absent.
                  reason:
                    type: string
                    description: 'Unused: see the conditions.'
                  conditions:
                    type: array
                    items:
                      type: object
                      properties:
                        type:
                          type: string
                          description: What the condition is about.
                        status:
                          type: string
                          enum:
                          - 'True'
                          - 'False'
                          - Unknown
                          description: Whether it holds.
                        reason:
                          type: string
                          description: Why, in one word.
                        message:
                          type: string
                          description: Why, in a sentence.
                        lastTransitionTime:
                          type: string
                          format: date-time
                          description: When `status` last changed.
                        observedGeneration:
                          type: integer
                          format: int64
                          description: The generation that this was decided from.
                      required:
                      - type
                      - status
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - type
                    description: What holds now and, if the cluster waits, why.
                  desiredWorkerReplicas:
                    type: integer
                    format: int32
                    description: Worker pods wanted.
                  minWorkerReplicas:
                    type: integer
                    format: int32
                    description: The fewest worker pods.
                  maxWorkerReplicas:
                    type: integer
                    format: int32
                    description: The most worker pods.
                  availableWorkerReplicas:
                    type: integer
                    format: int32
                    description: Worker pods running.
                  readyWorkerReplicas:
                    type: integer
                    format: int32
                    description: Worker pods running and ready.
                  desiredCPU:
                    x-kubernetes-preserve-unknown-fields: true
                    description: CPU that the templates' containers ask for, over all pods wanted.
                  desiredMemory:
                    x-kubernetes-preserve-unknown-fields: true
                    description: Memory, likewise.
                  desiredGPU:
                    x-kubernetes-preserve-unknown-fields: true
                    description: GPUs, likewise.
                  desiredTPU:
                    x-kubernetes-preserve-unknown-fields: true
                    description: TPUs, likewise.
                  head:
                    type: object
                    properties:
                      podName:
                        type: string
                        description: The head pod's name.
                      podIP:
                        type: string
                        description: The head pod's address.
                      serviceName:
                        type: string
                        description: The head Service's name.
                      serviceIP:
                        type: string
                        description: The head Service's address; the pod's if the Service is headless.
                    description: Where the head is.
                  endpoints:
                    type: object
                    additionalProperties:
                      type: string
                    description: The head Service's ports, by name.
                  stateTransitionTimes:
                    type: object
                    additionalProperties:
                      type: string
                      format: date-time
                    description: When each state was last entered.
                  lastUpdateTime:
                    type: string
                    format: date-time
                    nullable: true
                    description: When this status was written.
                  observedGeneration:
                    type: integer
                    format: int64
                    description: The generation that this was decided from.
                description: The cluster's status, until the job ends.
              jobStatusCheckFailureStartTime:
                type: string
                format: date-time
                description: Since when the dashboard has not answered.
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this was decided from.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When `status` last changed.
                    observedGeneration:
                      type: integer
                      format: int64
                      description: The generation that this was decided from.
                  required:
                  - type
                  - status
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                default: []
                description: Those of Complete, Failed, Suspended, Running, InvalidSpec and Waiting that are true.
              queue:
                type: string
                description: The batch scheduler's queue that the job is in, or was in last.
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: job status
      type: string
      jsonPath: .status.jobStatus
    - name: deployment status
      type: string
      jsonPath: .status.jobDeploymentStatus
    - name: ray cluster name
      type: string
      jsonPath: .status.rayClusterName
    - name: start time
      type: string
      jsonPath: .status.startTime
    - name: end time
      type: string
      jsonPath: .status.endTime
    - name: age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: queue
      type: string
      jsonPath: .status.queue
    - name: message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: One Ray job, on a cluster of its own or on an existing one.
        x-kubernetes-preserve-unknown-fields: true
    deprecated: true
