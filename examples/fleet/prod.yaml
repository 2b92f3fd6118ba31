apiVersion: opfit.dev/v1alpha1
kind: Profile
metadata: {name: prod}
spec:
  tolerations: [{key: dedicated, operator: Equal, value: infra, effect: NoSchedule}]
  nodeSelector: {pool: infra}
