{{- $alerts := .Values.metrics.prometheusRule }}
{{- if $alerts.enabled }}
{{- $longWait := printf "> %d" (int $alerts.longWaitSeconds) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rayop.fullname" . | quote }}
  namespace: {{ $alerts.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") ($alerts.additionalLabels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "> 3600" $longWait | fromYaml | toYaml | nindent 2 }}
{{- end }}
