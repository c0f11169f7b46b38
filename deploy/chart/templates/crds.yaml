{{- /* Not in crds/, which Helm 3 never upgrades and Helm 4 applies over those that the cluster has. */}}
{{- if .Values.crds.install }}
{{- range $_, $text := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := toString $text | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found }}
{{- if or (not $found) (and (eq $name $.Release.Name) (eq $namespace $.Release.Namespace)) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
