---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume-@NUMBER@
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath:
    path: /var/lib/volumes/@NUMBER@
