apiVersion: v1
kind: ServiceAccount
metadata:
  name: rayop
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: rayop}
