# The names are those of KubeRay's chart, except where a comment says "rayop's own".
# The notes that Helm prints name any value that has no effect. values.schema.json refuses those that neither chart has.

nameOverride: ""  # the pod's label app.kubernetes.io/name: rayop
fullnameOverride: ""  # the name of the Deployment, the Service and the account: nameOverride
componentOverride: ""  # the pod's label app.kubernetes.io/component: none
serviceAccount:
  create: true
  name: ""  # the Deployment's name, or `default` if none is created
  annotations: {}  # rayop's own

image:
  repository: rayop
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 1  # one leads, and the others stand by
# rayop's own: RollingUpdate or Recreate. Empty: RollingUpdate if Helm sees that the Lease stays the same.
strategy: ""

# rayop's own: make the CRDs that the cluster lacks, and upgrade those that this release made. None is ever deleted.
crds:
  install: true

batchScheduler:
  name: ""  # the default placement plugin
  enabled: false  # the older way to say volcano; it excludes `name`
alsoEnabled: []  # rayop's own: other placement plugins that a workload may pick
admission: ""  # rayop's own: the admission plugins, as a name or a list. Each must say proceed, in order
edit: ""  # rayop's own: the plugins that only edit pods and children, as a name or a list
observers: ""  # rayop's own: the plugins that are told what happens, as a name or a list
plugins: {}  # rayop's own: each plugin's settings, under its name. A secret is {secretKeyRef: {name, key}}
# rayop's own: plugins to put beside the image, each under its name. `rayop plugins --values NAME` prints an entry:
# `pip` (a requirement) or `image` (with wheels in /wheels), and its `rules`, `clusterRules` and `secretSettings`.
installPlugins: {}

# With a list, the operator gets a Role in each namespace, and a ClusterRole that only reads.
watchNamespace: []
# Make no ClusterRole, and serve the release's namespace unless watchNamespace names others.
singleNamespaceInstall: false
rbacEnable: true  # false: make no RBAC at all
crNamespacedRbacEnable: true  # false: make no Role in the namespaces that are served
# rayop's own: RBAC rules for a plugin that is built into your image, for kinds with a namespace and for those without.
extraRules: []
extraClusterRules: []

leaderElectionEnabled: true
useKubernetesProxy: false
featureGates: []  # of {name, enabled}
# reconcileConcurrency: 16
kubeClient: {}  # qps, burst

service: {}  # of the metrics: type (ClusterIP), port (8080)
metrics:
  enabled: true  # the kuberay_* series, and the Service rayop-metrics
  serviceMonitor:
    enabled: false
    interval: 30s
    honorLabels: true
    additionalLabels: {}
    namespace: ""  # the release's
  prometheusRule:
    enabled: false
    longWaitSeconds: 3600
    additionalLabels: {}
    namespace: ""
  grafanaDashboard:  # a ConfigMap with the label grafana_dashboard, for Grafana's sidecar
    enabled: false
    additionalLabels: {}
    namespace: ""

logging:
  stdoutEncoder: json
  fileEncoder: json
  baseDir: ""  # with fileName: also log to a file in an emptyDir
  fileName: ""
  sizeLimit: ""

# With `enabled`, this takes every key of the config file that has no value of its own above.
configuration:
  enabled: false

env: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}  # no CPU limit: a throttled leader renews its lease late
livenessProbe: {}  # initialDelaySeconds, periodSeconds and the other timings
readinessProbe: {}
labels: {}  # of the pod, the Deployment and the ConfigMap
annotations: {}  # of the pod
nodeSelector: {}
affinity: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:  # runAsGroup is the image's 65532, unless this or podSecurityContext sets it
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
