---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume-@VOLUME@
spec:
  accessModes: [ReadWriteOnce, ReadWriteMany]
  capacity: {storage: 10Gi}
  hostPath:
    path: /var/lib/volumes/@VOLUME@
