{{- $v := .Values }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rayop
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: rayop}
spec:
  replicas: {{ $v.replicas }}
  {{- /* A change of watchNamespace changes the Lease's name, so an old pod and a new one could both lead. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: rayop}
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "rayop") $v.labels | toYaml | nindent 8 }}
      {{- $digest := include "rayop.config" . | sha256sum | trunc 10 }}
      annotations: {{- merge (dict "rayop.io/config" $digest) $v.annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: rayop
      enableServiceLinks: false
      securityContext: {{- toYaml $v.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $v $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: rayop
          image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          command: [rayop, run]
          args: [--config=/etc/rayop/config.yaml]
          {{- with $v.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8082}
          resources: {{- toYaml $v.resources | nindent 12 }}
          securityContext: {{- toYaml $v.securityContext | nindent 12 }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/rayop, readOnly: true}
            {{- with $v.logging.baseDir }}
            - {name: logs, mountPath: {{ trimSuffix "/" . | quote }}}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: rayop-config}}
        {{- if $v.logging.baseDir }}
        - {name: logs, emptyDir: { {{- with $v.logging.sizeLimit }}sizeLimit: {{ quote . }}{{ end -}} }}
        {{- end }}
