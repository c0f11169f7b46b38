apiVersion: v1
kind: ConfigMap
metadata:
  name: rayop-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: rayop}
data:
  config.yaml: {{ printf "%s\n" (include "rayop.config" .) | toJson }}
