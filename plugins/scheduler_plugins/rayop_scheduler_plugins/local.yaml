# scheduler-plugins on `rayop local`: its build of kube-scheduler with Coscheduling on, without its controller.
scheduler_name: scheduler-plugins-scheduler

kinds:
  - api: scheduling.x-k8s.io/v1alpha1
    kind: PodGroup
    namespaced: true
    short_names: [pg]
    columns: {MinMember: .spec.minMember}

files:
  config.yaml:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection: {kubeconfig: "${kubeconfig}"}
    leaderElection: {leaderElect: false}
    percentageOfNodesToScore: 100
    podMaxBackoffSeconds: 2
    profiles:
      - schedulerName: scheduler-plugins-scheduler
        plugins:
          multiPoint:
            enabled: [{name: Coscheduling}]
            disabled: [{name: PrioritySort}]  # a profile has one sort, and Coscheduling brings its own
        pluginConfig:
          - {name: Coscheduling, args: {permitWaitingTimeSeconds: 10}}

programs:
  # Upstream calls it kube-scheduler, which on PATH could be the stock one.
  - name: coscheduling-scheduler
    args:
      - --config=${folder}/config.yaml
      - --secure-port=0
      - --pod-max-in-unschedulable-pods-duration=5s
