{{/* The label app.kubernetes.io/name of the pod and the Service. The other objects keep `rayop`, for `rayop doctor`. */}}
{{- define "rayop.name" -}}
{{ .Values.nameOverride | default "rayop" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "rayop.fullname" -}}
{{ .Values.fullnameOverride | default (include "rayop.name" .) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Under another name it is the selector of KubeRay's chart, so that a release of that chart can be upgraded. */}}
{{- define "rayop.selector" -}}
app.kubernetes.io/name: {{ include "rayop.name" . | quote }}
{{- if ne (include "rayop.name" .) "rayop" }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
{{- end }}

{{- define "rayop.account" -}}
{{- $account := .Values.serviceAccount | default dict }}
{{- $account.name | default (ternary (include "rayop.fullname" .) "default" (dig "create" true $account)) }}
{{- end }}
