# KAI on `rayop local`: its scheduler, pod grouper and binder, without its operator, webhooks or status controllers.
scheduler_name: kai-scheduler

kinds:
  - api: scheduling.run.ai/v2alpha2
    kind: PodGroup
    namespaced: true
    short_names: [pg]
    columns: {MinMember: .spec.minMember, Queue: .spec.queue}
  - {api: scheduling.run.ai/v2, kind: Queue}
  - {api: scheduling.run.ai/v1alpha2, kind: BindRequest, namespaced: true}
  - {api: kai.scheduler/v1alpha1, kind: Topology, plural: topologies, status: false}

objects:
  - apiVersion: scheduling.run.ai/v2
    kind: Queue
    metadata: {name: default-parent-queue}
    spec:
      resources: &unlimited
        cpu: &any {quota: -1, limit: -1, overQuotaWeight: 1}
        gpu: *any
        memory: *any
  - apiVersion: scheduling.run.ai/v2
    kind: Queue
    metadata: {name: default-queue}
    spec: {parentQueue: default-parent-queue, resources: *unlimited}
  # The class that KAI gives a Ray workload that names none.
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: train}, value: 50}

programs:
  - name: kai-scheduler
    args: ["--listen-address=127.0.0.1:${port_metrics}", "--plugin-server-port=${port_plugins}"]
    env: &env {KUBECONFIG: "${kubeconfig}"}
  - name: kai-podgrouper
    args: [--metrics-bind-address=0, --health-probe-bind-address=0]
    env: *env
  - name: kai-binder
    args: [--metrics-bind-address=0, --health-probe-bind-address=0]
    env: *env
