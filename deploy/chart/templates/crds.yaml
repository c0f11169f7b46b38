{{- /* Not in crds/, which Helm 3 never upgrades and Helm 4 applies over those that the cluster has. */}}
{{- if .Values.crds.install }}
{{- range $_, $text := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := toString $text | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found }}
{{- if or (not $found) (and (eq $name $.Release.Name) (eq $namespace $.Release.Namespace)) }}
{{- /* Deleting a CRD would delete every object of its kind. */}}
---
{{ merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) $crd | toYaml }}
{{- end }}
{{- end }}
{{- end }}
