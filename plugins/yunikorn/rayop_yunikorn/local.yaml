# YuniKorn on `rayop local`: its scheduler, without its admission controller.
scheduler_name: yunikorn

# For other queues, apply a ConfigMap `yunikorn-configs` in namespace `default`: its keys replace these.
objects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: yunikorn-defaults, namespace: default}
    data:
      queues.yaml: |
        partitions:
          - name: default
            placementrules:
              - {name: provided, create: true}
              - {name: tag, value: namespace, create: true}
            queues:
              - name: root
                submitacl: "*"
                queues:
                  - name: small
                    resources:
                      max: {vcore: "4"}

programs:
  - name: yunikorn-scheduler
    env: {KUBECONFIG: "${kubeconfig}", NAMESPACE: default}
