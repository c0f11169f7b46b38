{{- $board := .Values.metrics.grafanaDashboard }}
{{- if $board.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "rayop.fullname" .) | quote }}
  namespace: {{ $board.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") ($board.additionalLabels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  rayop.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
