{{- define "rayop.image" -}}
{{- with .Values.image }}
{{- if regexMatch "(^|/)kuberay[-/]operator$" .repository }}
  {{- fail (printf "image.repository is %s, KubeRay's image, which has no rayop in it: set image.repository and image.tag to an image built from rayop's Dockerfile" .repository) }}
{{- end }}
{{- printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) }}
{{- end }}
{{- end }}

{{/* Some runtimes take only the user from an image. On the pod, containerd refuses a group without a user. */}}
{{- define "rayop.securityContext" -}}
{{- $context := deepCopy (.Values.securityContext | default dict) }}
{{- if not (or (hasKey $context "runAsGroup") (hasKey (.Values.podSecurityContext | default dict) "runAsGroup")) }}
  {{- $_ := set $context "runAsGroup" 65532 }}
{{- end }}
{{- toYaml $context }}
{{- end }}

{{/* A quantity of CPU or memory as a plain number. */}}
{{- define "rayop.quantity" -}}
{{- $units := dict "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[a-zA-Z]*$" (toString .) }}
{{- mulf (trimSuffix $unit (toString .)) (get $units $unit | default 1) }}
{{- end }}

{{/* KubeRay's values give limits alone, and the API server would refuse one that is under our default request. */}}
{{- define "rayop.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- range $name, $default := dict "cpu" "100m" "memory" "256Mi" }}
  {{- $limit := get ($resources.limits | default dict) $name }}
  {{- if and $limit (eq (toString (get ($resources.requests | default dict) $name)) $default) }}
    {{- if lt (float64 (include "rayop.quantity" $limit)) (float64 (include "rayop.quantity" $default)) }}
      {{- $_ := set $resources.requests $name $limit }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $resources }}
{{- end }}

{{- define "rayop.mounts" -}}
- {name: config, mountPath: /etc/rayop, readOnly: true}
{{- if include "rayop.logFile" . }}
- {name: logs, mountPath: {{ trimSuffix "/" .Values.logging.baseDir | quote }}}
{{- end }}
{{- if include "rayop.secretSources" . }}
- {name: secrets, mountPath: /etc/rayop-secrets, readOnly: true}
{{- end }}
{{- end }}

{{/* What decides an operator's Lease, from its `config` and `env`. */}}
{{- define "rayop.lease" -}}
{{- $deciding := pick .config "enableLeaderElection" "leaderElectionNamespace" "leaderElectionId" "watchNamespace" }}
{{- range .env }}{{ if eq .name "RAYOP_LEADER_ELECTION_ID" }}{{ $_ := set $deciding "env" . }}{{ end }}{{ end }}
{{- toJson $deciding }}
{{- end }}

{{/* `same` or `changed`: how the Lease compares with the running operator's. Empty if Helm sees no such operator. */}}
{{- define "rayop.leaseChange" -}}
{{- $name := include "rayop.fullname" . }}
{{- $deployment := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- $configMap := dict }}
{{- range dig "spec" "template" "spec" "volumes" list $deployment }}
  {{- if and (eq .name "config") .configMap }}{{ $configMap = lookup "v1" "ConfigMap" $.Release.Namespace .configMap.name }}{{ end }}
{{- end }}
{{- if $configMap }}
  {{- $container := first $deployment.spec.template.spec.containers }}
  {{- $old := dict "config" (dig "data" "config.yaml" "" $configMap | fromYaml) "env" $container.env }}
  {{- $new := dict "config" (include "rayop.config" . | fromYaml) "env" .Values.env }}
  {{- ternary "same" "changed" (eq (include "rayop.lease" $old) (include "rayop.lease" $new)) }}
{{- end }}
{{- end }}

{{/* Two pods may overlap only if they wait for one Lease. Then the new one fills its caches before the old one stops.
While plugins are installed the old pod must serve, so they also overlap if Helm cannot see the Lease: should it change,
namespaces' claims keep the two apart. */}}
{{- define "rayop.strategy" -}}
{{- $type := .Values.strategy }}
{{- if and (eq $type "RollingUpdate") (not .Values.leaderElectionEnabled) }}
  {{- fail "strategy: RollingUpdate needs leaderElectionEnabled, or the old pod and the new would both run every job" }}
{{- end }}
{{- $lease := include "rayop.leaseChange" . }}
{{- if and (not $type) .Values.leaderElectionEnabled (or (eq $lease "same") (and .Values.installPlugins (not $lease))) }}
  {{- $type = "RollingUpdate" }}
{{- end }}
{{- if eq $type "RollingUpdate" -}}
{type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
{{- else -}}
{type: Recreate}
{{- end }}
{{- end }}
