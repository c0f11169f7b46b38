{{- $monitor := .Values.metrics.serviceMonitor }}
{{- $service := .Values.service | default dict }}
{{- $name := include "rayop.fullname" . }}
{{- if or .Values.metrics.enabled $monitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ ternary "rayop-metrics" $name (eq $name "rayop") | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rayop.selector" . | nindent 4 }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{- include "rayop.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $service.port | default 8080 }}, targetPort: metrics}
{{- end }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name | quote }}
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") ($monitor.additionalLabels | default dict) ($monitor.selector | default dict) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "rayop.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ $monitor.interval | quote }}, honorLabels: {{ $monitor.honorLabels }}}
{{- end }}
