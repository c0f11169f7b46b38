apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
authentication:
  x509: {clientCAFile: "@FIRST@/pki/ca.crt"}
authorization: {mode: AlwaysAllow}
clusterDNS: [10.88.0.1]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
cpuCFSQuota: @CPU_LIMITS@
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
maxOpenFiles: 4096
nodeLeaseDurationSeconds: @LEASE_SECONDS@
volumePluginDir: /var/lib/flex
# An image cannot be pulled again, and the disk is the host's to watch.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
