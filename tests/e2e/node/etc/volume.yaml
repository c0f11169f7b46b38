---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume-@NUMBER@
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  hostPath:
    path: /var/lib/volumes/@NUMBER@
