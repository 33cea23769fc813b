apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      nodeSelector:
        pool: app
      containers:
        - name: app
          image: example.com/orders:1
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
