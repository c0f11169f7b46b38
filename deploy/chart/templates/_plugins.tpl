{{/* What plugins add to the operator's pod. rayop.deploy.plugin_pod does the same for `rayop manifests`. */}}

{{/* The keys of Secrets that plugins' settings name, as the sources of a projected volume. */}}
{{- define "rayop.secretSources" -}}
{{- $ours := (.Files.Get "files/rights.yaml" | fromYaml).plugins }}
{{- $form := "{secretKeyRef: {name: NAME, key: KEY}}" }}
{{- $sources := dict }}
{{- range $plugin, $section := .Values.plugins }}
  {{- $secret := concat (dig $plugin "secretSettings" list $ours) (dig $plugin "secretSettings" list ($.Values.installPlugins | default dict)) }}
  {{- range $key, $value := $section }}
    {{- if and (kindIs "map" $value) (hasKey $value "secretKeyRef") }}
      {{- $ref := $value.secretKeyRef }}
      {{- $path := printf "%s/%s" $ref.name $ref.key }}
      {{- $_ := set $sources (printf "%s %s" $ref.name $ref.key) (dict "secret" (dict "name" $ref.name "items" (list (dict "key" $ref.key "path" $path)))) }}
    {{- else if and (has $key $secret) (not (kindIs "invalid" $value)) }}
      {{- fail (printf "plugins.%s.%s is a secret, which the ConfigMap would show: put it in a Secret, and write %s" $plugin $key $form) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range keys $sources | sortAlpha }}
- {{ get $sources . | toJson }}
{{- end }}
{{- end }}

{{/* An older pod that restarts must not read a config which names a plugin that it lacks. */}}
{{- define "rayop.configMap" -}}
{{ include "rayop.fullname" . }}-config{{ if .Values.installPlugins }}-{{ include "rayop.config" . | sha256sum | trunc 10 }}{{ end }}
{{- end }}

{{- define "rayop.initContainerFields" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- include "rayop.resources" . | nindent 2 }}
securityContext: {{- include "rayop.securityContext" . | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "rayop.initContainers" -}}
{{- $images := list }}
{{- $command := list "python" "-m" "rayop.deploy.plugin_installer" }}
{{- range $name, $plugin := .Values.installPlugins }}
  {{- if eq (empty $plugin.pip) (empty $plugin.image) }}
    {{- fail (printf "installPlugins.%s: set either pip or image" $name) }}
  {{- end }}
  {{- with $plugin.image }}{{ $images = append $images . }}{{ end }}
  {{- with $plugin.pip }}{{ $command = append $command . }}{{ end }}
{{- end }}
{{- range .Values.env }}
  {{- if eq .name "PYTHONPATH" }}{{ fail "env: installPlugins sets PYTHONPATH, so remove it" }}{{ end }}
{{- end }}
{{- range $number, $image := $images }}
- name: plugin-image-{{ $number }}
  image: {{ quote $image }}
  command: [cp, -Rf, /wheels/., /var/lib/rayop/plugins/image-{{ $number }}]
  {{- include "rayop.initContainerFields" $ | nindent 2 }}
  volumeMounts:
    - {name: plugins, mountPath: /var/lib/rayop/plugins}
{{- end }}
- name: install-plugins
  image: {{ include "rayop.image" . | quote }}
  command: {{ toJson $command }}
  {{- with .Values.env }}
  env: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- include "rayop.initContainerFields" . | nindent 2 }}
  volumeMounts: {{- include "rayop.mounts" . | nindent 4 }}
    - {name: plugins, mountPath: /var/lib/rayop/plugins}
{{- end }}
