apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rayop.configMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") (.Values.labels | default dict) | toYaml | nindent 4 }}
data:
  config.yaml: {{ printf "%s\n" (include "rayop.config" .) | toJson }}
