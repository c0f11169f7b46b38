# Kueue on `rayop local`, webhooks included, with manageJobsWithoutQueueName on. It serves v1beta2 only.
variants:
  built-in:
    integrations: {frameworks: [batch/job, ray.io/rayjob, ray.io/raycluster]}
  external:
    integrations: {frameworks: [batch/job], externalFrameworks: [RayJob.v1.ray.io, RayCluster.v1.ray.io]}

kinds:
  - api: &api kueue.x-k8s.io/v1beta2
    kind: Workload
    namespaced: true
    defaults:
      spec.active: true
      spec.podSets[].name: main
      spec.podSets[].count: 1
    keyed_lists:
      spec.podSets: name
      status.conditions: type
      status.admissionChecks: name
      status.admission.podSetAssignments: name
      status.reclaimablePods: name
      status.resourceRequests: name
    columns: {Queue: .spec.queueName, Admitted: ".status.conditions[?(@.type=='Admitted')].status"}
    # Never called, as there is one version. Kueue does not start until it has put its authority here.
    spec: &converted
      conversion:
        strategy: Webhook
        webhook:
          conversionReviewVersions: [v1]
          clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service, path: /convert}}
  - api: *api
    kind: ClusterQueue
    short_names: [cq]
    defaults:
      spec.queueingStrategy: BestEffortFIFO
      spec.stopPolicy: None
      spec.flavorFungibility: {}
      spec.flavorFungibility.whenCanBorrow: MayStopSearch
      spec.flavorFungibility.whenCanPreempt: TryNextFlavor
      spec.preemption: {}
      spec.preemption.withinClusterQueue: Never
      spec.preemption.reclaimWithinCohort: Never
      spec.preemption.borrowWithinCohort: {}
      spec.preemption.borrowWithinCohort.policy: Never
    keyed_lists: {status.conditions: type}
    columns: {Pending: .status.pendingWorkloads, Admitted: .status.admittedWorkloads}
    spec: *converted
  - api: *api
    kind: LocalQueue
    namespaced: true
    short_names: [lq]
    defaults: {spec.stopPolicy: None}
    keyed_lists: {status.conditions: type}
    columns: {ClusterQueue: .spec.clusterQueue}
    spec: *converted
  - {api: *api, kind: Cohort, spec: *converted}
  - {api: *api, kind: ResourceFlavor, status: false}
  - {api: *api, kind: WorkloadPriorityClass, plural: workloadpriorityclasses, status: false}
  - {api: *api, kind: Topology, plural: topologies, status: false}
  - {api: *api, kind: AdmissionCheck, keyed_lists: {status.conditions: type}}
  # Kueue does not start until it can list these.
  - {api: *api, kind: MultiKueueCluster, spec: *converted}
  - {api: *api, kind: MultiKueueConfig, status: false}
  - {api: *api, kind: ProvisioningRequestConfig, status: false}

# Kueue makes its own certificate for the Service's name, stores it in the Secret, and waits to see it as files.
secrets:
  - {namespace: kueue-system, name: kueue-webhook-server-cert}

program_objects:
  - {apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: kueue-system, name: kueue-webhook-server-cert}}
  - apiVersion: v1
    kind: Service
    metadata: {namespace: kueue-system, name: kueue-webhook-service}
    spec: {type: ExternalName, externalName: 127.0.0.1}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: kueue-mutating-webhook-configuration}
    webhooks:
      - <<: &hook {admissionReviewVersions: [v1], sideEffects: None}
        name: job.mutate.kueue.x-k8s.io
        clientConfig:
          service:
            <<: &service {namespace: kueue-system, name: kueue-webhook-service, port: "${port_webhook}"}
            path: /mutate-batch-v1-job
        rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}]
      - <<: *hook
        name: rayjob.mutate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /mutate-ray-io-v1-rayjob}}
        rules: [{apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs], operations: [CREATE]}]
      - <<: *hook
        name: raycluster.mutate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /mutate-ray-io-v1-raycluster}}
        rules: [{apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters], operations: [CREATE]}]
      - <<: *hook
        name: workload.mutate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /mutate-kueue-x-k8s-io-v1beta2-workload}}
        rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE]}]
      - <<: *hook
        name: clusterqueue.mutate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /mutate-kueue-x-k8s-io-v1beta2-clusterqueue}}
        rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [clusterqueues], operations: [CREATE]}]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: kueue-validating-webhook-configuration}
    webhooks:
      - <<: *hook
        name: job.validate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /validate-batch-v1-job}}
        rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}]
      - <<: *hook
        name: rayjob.validate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /validate-ray-io-v1-rayjob}}
        rules: [{apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs], operations: [CREATE, UPDATE]}]
      - <<: *hook
        name: raycluster.validate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /validate-ray-io-v1-raycluster}}
        rules: [{apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters], operations: [CREATE, UPDATE]}]
      - <<: *hook
        name: workload.validate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /validate-kueue-x-k8s-io-v1beta2-workload}}
        rules:
          - apiGroups: [kueue.x-k8s.io]
            apiVersions: [v1beta2]
            resources: [workloads, workloads/status]
            operations: [CREATE, UPDATE]
      - <<: *hook
        name: clusterqueue.validate.kueue.x-k8s.io
        clientConfig: {service: {<<: *service, path: /validate-kueue-x-k8s-io-v1beta2-clusterqueue}}
        rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [clusterqueues], operations: [CREATE, UPDATE]}]

files:
  config.yaml:
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    namespace: kueue-system
    manageJobsWithoutQueueName: true
    integrations: ${integrations}
    webhook: {host: 127.0.0.1, port: "${port_webhook}", certDir: "${folder}/kueue-webhook-server-cert"}
    health: {healthProbeBindAddress: "127.0.0.1:${port_health}"}
    metrics: {bindAddress: "0"}
    leaderElection: {leaderElect: false}
    featureGates: {VisibilityOnDemand: false}

programs:
  - name: kueue
    args: ["--kubeconfig=${kubeconfig}", "--config=${folder}/config.yaml"]

ready_when_accepted: {apiVersion: *api, kind: ClusterQueue, metadata: {name: ready}, spec: {}}
