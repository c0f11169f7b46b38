# Written by deploy/generate.py. Do not edit.
core:
  namespaced:
  - apiGroups:
    - ''
    resources:
    - events
    - limitranges
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - pods
    - serviceaccounts
    - services
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - ''
    resources:
    - pods/resize
    verbs:
    - patch
  - apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
    - create
    - delete
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - networking.k8s.io
    resources:
    - ingresses
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - ray.io
    resources:
    - rayclusters
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - ray.io
    resources:
    - rayclusters/finalizers
    - rayjobs/finalizers
    verbs:
    - update
  - apiGroups:
    - ray.io
    resources:
    - rayclusters/status
    - rayjobs/status
    verbs:
    - patch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    verbs:
    - get
    - list
    - watch
    - patch
    - delete
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - rolebindings
    - roles
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  cluster:
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
gates:
  RayCronJob:
    default: true
    namespaced:
    - apiGroups:
      - ray.io
      resources:
      - raycronjobs
      verbs:
      - get
      - list
      - watch
    - apiGroups:
      - ray.io
      resources:
      - raycronjobs/finalizers
      verbs:
      - update
    - apiGroups:
      - ray.io
      resources:
      - raycronjobs/status
      verbs:
      - patch
    - apiGroups:
      - ray.io
      resources:
      - rayjobs
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
  RayService:
    default: true
    namespaced:
    - apiGroups:
      - ray.io
      resources:
      - rayservices
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - ray.io
      resources:
      - rayservices/finalizers
      verbs:
      - update
    - apiGroups:
      - ray.io
      resources:
      - rayservices/status
      verbs:
      - patch
    cluster: []
  RayServiceIncrementalUpgrade:
    default: true
    namespaced:
    - apiGroups:
      - gateway.networking.k8s.io
      resources:
      - gateways
      - httproutes
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
    within: RayService
  RayClusterNetworkPolicy:
    default: false
    namespaced:
    - apiGroups:
      - networking.k8s.io
      resources:
      - networkpolicies
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
  GCSFaultToleranceEmbeddedStorage:
    default: false
    namespaced:
    - apiGroups:
      - ''
      resources:
      - persistentvolumeclaims
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
proxy:
  namespaced:
  - apiGroups:
    - ''
    resources:
    - services/proxy
    verbs:
    - get
    - create
    - update
  cluster: []
standby:
  namespaced:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - update
    resourceNames:
    - rayop-namespace
  cluster:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
    resourceNames:
    - ray-operator-leader
lease:
  namespaced:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
  cluster: []
key:
  namespaced:
  - apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
    - create
  cluster: []
plugins:
  kai-scheduler:
    namespaced:
    - apiGroups:
      - scheduling.run.ai
      resources:
      - podgroups
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster:
    - apiGroups:
      - scheduling.run.ai
      resources:
      - queues
      verbs:
      - list
      - watch
    secretSettings: []
  kai:
    namespaced:
    - apiGroups:
      - scheduling.run.ai
      resources:
      - podgroups
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster:
    - apiGroups:
      - scheduling.run.ai
      resources:
      - queues
      verbs:
      - list
      - watch
    secretSettings: []
  kueue:
    namespaced:
    - apiGroups:
      - kueue.x-k8s.io
      resources:
      - localqueues
      verbs:
      - list
      - watch
    - apiGroups:
      - kueue.x-k8s.io
      resources:
      - workloads
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    - apiGroups:
      - kueue.x-k8s.io
      resources:
      - workloads/status
      verbs:
      - patch
    cluster:
    - apiGroups:
      - kueue.x-k8s.io
      resources:
      - clusterqueues
      - resourceflavors
      - workloadpriorityclasses
      verbs:
      - list
      - watch
    - apiGroups:
      - scheduling.k8s.io
      resources:
      - priorityclasses
      verbs:
      - list
      - watch
    secretSettings: []
  scheduler-plugins:
    namespaced:
    - apiGroups:
      - scheduling.x-k8s.io
      resources:
      - podgroups
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
    secretSettings: []
  kube-scheduler:
    namespaced:
    - apiGroups:
      - scheduling.x-k8s.io
      resources:
      - podgroups
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster: []
    secretSettings: []
  volcano:
    namespaced:
    - apiGroups:
      - ''
      resources:
      - events
      verbs:
      - list
      - watch
    - apiGroups:
      - scheduling.volcano.sh
      resources:
      - podgroups
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    cluster:
    - apiGroups:
      - scheduling.volcano.sh
      resources:
      - queues
      verbs:
      - list
      - watch
    secretSettings: []
  webhook:
    namespaced: []
    cluster: []
    secretSettings:
    - url
  yunikorn:
    namespaced:
    - apiGroups:
      - ''
      resources:
      - events
      - pods
      verbs:
      - list
      - watch
    cluster: []
    secretSettings: []
