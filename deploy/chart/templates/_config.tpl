{{/* The operator's config file, as the values describe it. The other templates read this, not the values. */}}
{{- define "rayop.config" -}}
{{- $v := .Values }}
{{- if and $v.batchScheduler.enabled $v.batchScheduler.name }}
  {{- fail "batchScheduler.name and batchScheduler.enabled are both set: keep batchScheduler.name alone" }}
{{- end }}
{{- if and (gt (int $v.replicas) 1) (not $v.leaderElectionEnabled) }}
  {{- fail "more than one replica needs leaderElectionEnabled, or each would run every job" }}
{{- end }}
{{- $decisive := list "BATCH_SCHEDULER" "ENABLE_BATCH_SCHEDULER" "ALSO_ENABLED" "ADMISSION" "EDIT" "OBSERVERS" "WATCH_NAMESPACE" "FEATURE_GATES" "USE_KUBERNETES_PROXY" "ENABLE_LEADER_ELECTION" "LEADER_ELECTION_NAMESPACE" "METRICS_ADDR" "PROBE_ADDR" "LOG_FILE" }}
{{- range $v.env }}
  {{- if and (hasPrefix "RAYOP_" .name) (has (trimPrefix "RAYOP_" .name) $decisive) }}
    {{- fail (printf "env: the RBAC and the pod would not follow %s: use the chart's value for it" .name) }}
  {{- end }}
{{- end }}

{{- $config := dict }}
{{- if $v.configuration.enabled }}{{ $config = omit $v.configuration "enabled" }}{{ end }}

{{- $gates := dict }}
{{- range $v.featureGates }}{{ $_ := set $gates .name .enabled }}{{ end }}
{{- $alone := ternary (list .Release.Namespace) list $v.singleNamespaceInstall }}
{{- $served := $v.watchNamespace }}
{{- if kindIs "string" $served }}{{ $served = nospace $served | splitList "," | compact }}{{ end }}
{{- $given := dict
  "batchScheduler" (ternary "volcano" $v.batchScheduler.name $v.batchScheduler.enabled)
  "alsoEnabled" $v.alsoEnabled
  "admission" $v.admission
  "edit" $v.edit
  "observers" $v.observers
  "plugins" $v.plugins
  "watchNamespace" (uniq ($served | default $alone))
  "useKubernetesProxy" $v.useKubernetesProxy
  "featureGates" $gates
  "reconcileConcurrency" $v.reconcileConcurrency
  "enableMetrics" $v.metrics.enabled
  "logStdoutEncoder" $v.logging.stdoutEncoder
  "logFileEncoder" $v.logging.fileEncoder
  "logFile" (include "rayop.logFile" .)
}}
{{- range $key, $value := $given }}{{ if $value }}{{ $_ := set $config $key $value }}{{ end }}{{ end }}
{{- range $key, $value := $v.kubeClient }}{{ $_ := set $config $key $value }}{{ end }}
{{- if $gates.RayClusterNetworkPolicy }}
  {{- $_ := merge $config (dict "operatorNamespace" .Release.Namespace "operatorLabels" (include "rayop.selector" . | fromYaml)) }}
{{- end }}
{{- $_ := set $config "enableLeaderElection" $v.leaderElectionEnabled }}
{{- toYaml $config }}
{{- end }}

{{- define "rayop.logFile" -}}
{{- with .Values.logging }}
{{- if and .baseDir .fileName }}{{ trimSuffix "/" .baseDir }}/{{ .fileName }}{{ end }}
{{- end }}
{{- end }}
