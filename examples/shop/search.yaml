# search, as the cluster has it. Its selector has a typo: the nodes are labelled pool=app.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector: {pool: apps}
      containers:
        - name: app
          image: search
          resources:
            requests: {cpu: "1", memory: 4Gi}
