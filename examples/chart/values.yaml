image:
  registry: quay.io
  repository: example/widget-operator
  tag: ""
imagePullSecrets: []
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
port: 5000
logLevel: info
