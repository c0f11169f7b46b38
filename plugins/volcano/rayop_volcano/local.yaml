# Volcano on `rayop local`: its scheduler, without its controller manager or webhooks.
scheduler_name: volcano

kinds:
  - api: scheduling.volcano.sh/v1beta1
    kind: PodGroup
    namespaced: true
    status: false
    short_names: [pg]
    defaults:
      spec.queue: default
      spec.networkTopology.mode: hard
      spec.subGroupPolicy[].subGroupSize: 1
      spec.subGroupPolicy[].networkTopology.mode: hard
    columns: {Status: .status.phase, MinMember: .spec.minMember, Queue: .spec.queue}
  - api: scheduling.volcano.sh/v1beta1
    kind: Queue
    defaults: {spec: {}, spec.weight: 1, spec.dequeueStrategy: traverse}
  - {api: topology.volcano.sh/v1alpha1, kind: HyperNode}
  # The scheduler does not start until it can list these.
  - {api: nodeinfo.volcano.sh/v1alpha1, kind: Numatopology, plural: numatopologies, status: false}
  - {api: shard.volcano.sh/v1alpha1, kind: NodeShard}

objects:
  - {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: default}}

# Only an Open queue admits a gang, and it is the controller manager that opens them.
statuses:
  - {api: scheduling.volcano.sh/v1beta1, plural: queues, status: {state: Open}}

variants:
  default:
    actions: enqueue, allocate, backfill
  preempt:
    actions: enqueue, allocate, preempt, reclaim, backfill

files:
  scheduler.conf:
    actions: ${actions}
    tiers:
      - plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
      - plugins:
          - {name: overcommit}
          - {name: drf, enablePreemptable: false}
          - {name: predicates}
          - {name: proportion}
          - {name: nodeorder}
          - {name: binpack}
          - {name: network-topology-aware}

programs:
  - name: vc-scheduler
    args:
      - --kubeconfig=${kubeconfig}
      - --scheduler-conf=${folder}/scheduler.conf
      - --leader-elect=false
      - --cache-dumper=false
      - --percentage-nodes-to-find=100
    env: {DEBUG_SOCKET_DIR: "${folder}"}
