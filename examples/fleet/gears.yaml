apiVersion: apps/v1
kind: Deployment
metadata:
  name: gear-operator
spec:
  selector:
    matchLabels: {app: gear-operator}
  template:
    metadata:
      labels: {app: gear-operator}
    spec:
      containers:
        - name: manager
          image: quay.io/example/gear-operator:2.0.0
          args: [--port=5000]
          ports:
            - {containerPort: 5000, hostPort: 5000}
