{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: rayop-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: rayop}
spec:
  selector: {app.kubernetes.io/name: rayop}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- else if $monitor.enabled }}
  {{- fail "metrics.serviceMonitor.enabled needs metrics.enabled" }}
{{- end }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rayop
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") $monitor.additionalLabels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels: {app.kubernetes.io/name: rayop}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ $monitor.interval | quote }}, honorLabels: {{ $monitor.honorLabels }}}
{{- end }}
