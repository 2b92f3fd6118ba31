apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: ack}
spec:
  source: github.com/aws-controllers-k8s/runtime at v0.61.0
  versions: ["<=0.61"]
  framework: true
  containers:
    # Runtimes before 0.31 have no health server, so only a probe shows that there is one.
    - match: {all: {env: ACK_SYSTEM_NAMESPACE, probe: ":8081/"}}
      ports:
        - &metrics {name: metrics, port: 8080, arg: "--metrics-addr=0.0.0.0:{port}"}
        - {name: health, port: 8081, arg: "--healthz-addr=0.0.0.0:{port}"}
    - match: {env: ACK_SYSTEM_NAMESPACE}
      ports: [*metrics]
