# A disk that says where it is only in its labels, and a pod that uses it.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: orders
  labels:
    failure-domain.beta.kubernetes.io/zone: us-east-1b
    failure-domain.beta.kubernetes.io/region: us-east-1
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-0123456789abcdef0}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders
spec:
  volumeName: orders
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: orders
spec:
  containers:
    - {name: db, image: db}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: orders}
