{{/* A role and its binding. Without `namespace`, they are for the whole cluster. */}}
{{- define "rayop.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $meta := dict "name" .name "labels" (dict "app.kubernetes.io/name" "rayop") }}
{{- with .namespace }}{{ $_ := set $meta "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $meta | nindent 2 }}
rules: {{- toYaml (uniq .rules) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $meta | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name | quote }}}
subjects:
  - {{ toJson .account }}
{{- end }}

{{- if .Values.rbacEnable }}
{{- $config := include "rayop.config" . | fromYaml }}
{{- $rights := .Files.Get "files/rights.yaml" | fromYaml }}
{{- $parts := list $rights.core (dict "namespaced" .Values.extraRules "cluster" .Values.extraClusterRules) }}
{{- range $gate, $part := $rights.gates }}
  {{- $counts := dig "featureGates" ($part.within | default $gate) true $config }}
  {{- if and $counts (dig "featureGates" $gate $part.default $config) }}{{ $parts = append $parts $part }}{{ end }}
{{- end }}
{{- if $config.useKubernetesProxy }}{{ $parts = append $parts $rights.proxy }}{{ end }}
{{- if $config.enableLeaderElection }}{{ $parts = append $parts $rights.standby }}{{ end }}
{{- $active := list }}
{{- range compact (list $config.edit $config.observers $config.admission $config.batchScheduler .Values.alsoEnabled) }}
  {{- $active = concat $active (join "," . | nospace | splitList ",") }}
{{- end }}
{{- range $active }}
  {{- with get $rights.plugins . }}{{ $parts = append $parts . }}{{ end }}
{{- end }}
{{- range .Values.installPlugins }}
  {{- $parts = append $parts (dict "namespaced" (.rules | default list) "cluster" (.clusterRules | default list)) }}
{{- end }}
{{- $namespaced := list }}
{{- $cluster := list }}
{{- range $parts }}
  {{- $namespaced = concat $namespaced .namespaced }}
  {{- $cluster = concat $cluster .cluster }}
{{- end }}

{{- $home := .Release.Namespace }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "rayop.account" .) "namespace" $home }}
{{- $name := printf "rayop:%s" $home }}
{{- if not $config.watchNamespace }}
  {{- include "rayop.grant" (dict "name" $name "account" $account "rules" (concat $namespaced $cluster)) }}
{{- else if not .Values.singleNamespaceInstall }}
  {{- include "rayop.grant" (dict "name" (print $name ":read") "account" $account "rules" $cluster) }}
{{- else if .Values.extraClusterRules }}
  {{- fail "extraClusterRules needs a ClusterRole, and singleNamespaceInstall makes none" }}
{{- end }}
{{- if .Values.crNamespacedRbacEnable }}
  {{- range $config.watchNamespace }}
    {{- include "rayop.grant" (dict "name" $name "account" $account "namespace" . "rules" $namespaced) }}
  {{- end }}
{{- end }}
{{- $where := $config.leaderElectionNamespace | default $home }}
{{- if $config.enableLeaderElection }}
  {{- include "rayop.grant" (dict "name" (print $name ":lease") "account" $account "namespace" $where "rules" $rights.lease.namespaced) }}
{{- end }}
{{- if and $config.watchNamespace (not (has $where $config.watchNamespace)) }}
  {{- include "rayop.grant" (dict "name" (print $name ":key") "account" $account "namespace" $where "rules" $rights.key.namespaced) }}
{{- end }}
{{- end }}
