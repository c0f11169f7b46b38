{{- $v := .Values }}
{{- $labels := $v.labels | default dict }}
{{- $selector := include "rayop.selector" . | fromYaml }}
{{- $logFile := include "rayop.logFile" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rayop.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "rayop") $labels | toYaml | nindent 4 }}
spec:
  replicas: {{ $v.replicas }}
  strategy: {{ include "rayop.strategy" . }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- $component := dict }}
      {{- with $v.componentOverride }}{{ $component = dict "app.kubernetes.io/component" . }}{{ end }}
      labels: {{- merge dict $selector $component $labels | toYaml | nindent 8 }}
      {{- $digest := include "rayop.config" . | sha256sum | trunc 10 }}
      annotations: {{- merge (dict "rayop.io/config" $digest) ($v.annotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "rayop.account" . | quote }}
      enableServiceLinks: false
      securityContext: {{- toYaml $v.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $v $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- $env := $v.env }}
      {{- if $v.installPlugins }}
      {{- $env = append ($env | default list) (dict "name" "PYTHONPATH" "value" "/var/lib/rayop/plugins/site-packages") }}
      initContainers: {{- include "rayop.initContainers" . | trim | nindent 8 }}
      {{- end }}
      containers:
        - name: rayop
          image: {{ include "rayop.image" . | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          command: [rayop, run]
          args: [--config=/etc/rayop/config.yaml]
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8082}
          resources: {{- include "rayop.resources" . | nindent 12 }}
          securityContext: {{- include "rayop.securityContext" . | nindent 12 }}
          {{- /* Under a CPU limit, Python can take longer to start than the liveness probe allows. */}}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            {{- $liveness := dict "timeoutSeconds" 5 "periodSeconds" 10 "failureThreshold" 6 }}
            {{- mergeOverwrite $liveness ($v.livenessProbe | default dict) | toYaml | nindent 12 }}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            {{- mergeOverwrite (dict "timeoutSeconds" 5) ($v.readinessProbe | default dict) | toYaml | nindent 12 }}
          volumeMounts: {{- include "rayop.mounts" . | nindent 12 }}
            {{- if $v.installPlugins }}
            - {name: plugins, mountPath: /var/lib/rayop/plugins, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "rayop.configMap" . }}}}
        {{- if $logFile }}
        - {name: logs, emptyDir: { {{- with $v.logging.sizeLimit }}sizeLimit: {{ quote . }}{{ end -}} }}
        {{- end }}
        {{- with include "rayop.secretSources" . }}
        - name: secrets
          projected:
            sources: {{- trim . | nindent 14 }}
        {{- end }}
        {{- if $v.installPlugins }}
        - {name: plugins, emptyDir: {}}
        {{- end }}
