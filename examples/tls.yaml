# A RayCluster whose nodes speak TLS to each other. Each pod signs a certificate for its own address before Ray starts.
# The dashboard is not covered. First make the authority:
#
#   openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ray-ca -days 365 -keyout ca.key -out ca.crt
#   kubectl create secret tls ray-ca --key ca.key --cert ca.crt
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tls
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template: &pod
      spec:
        securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
        initContainers:
          # Only this container sees the authority's key. The operator gives it FQ_RAY_IP, the head Service's name.
          - name: certificate
            image: rayproject/ray:2.61.0
            securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            env:
              - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            command:
              - bash
              - -ec
              - |
                cd /etc/ray/tls
                cat /authority/tls.crt > ca.crt
                echo "subjectAltName = DNS:localhost, DNS:$FQ_RAY_IP, IP:127.0.0.1, IP:$POD_IP" > names
                openssl req -newkey rsa:2048 -nodes -subj /CN=ray -keyout tls.key -out request
                openssl x509 -req -in request -extfile names -days 365 -out tls.crt \
                  -CA ca.crt -CAkey /authority/tls.key -CAcreateserial
            volumeMounts:
              - {name: authority, mountPath: /authority, readOnly: true}
              - {name: tls, mountPath: /etc/ray/tls}
        containers:
          # With autoscaling, repeat this env and mount in autoscalerOptions.
          - name: ray
            image: rayproject/ray:2.61.0
            securityContext: *unprivileged
            env:
              - {name: RAY_USE_TLS, value: "1"}
              - {name: RAY_TLS_SERVER_CERT, value: /etc/ray/tls/tls.crt}
              - {name: RAY_TLS_SERVER_KEY, value: /etc/ray/tls/tls.key}
              - {name: RAY_TLS_CA_CERT, value: /etc/ray/tls/ca.crt}
            resources:
              requests: {cpu: 500m, memory: 2Gi}
              limits: {cpu: "1", memory: 2Gi}
            volumeMounts:
              - {name: tls, mountPath: /etc/ray/tls, readOnly: true}
        volumes:
          - {name: authority, secret: {secretName: ray-ca}}
          - {name: tls, emptyDir: {medium: Memory}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      template: *pod
