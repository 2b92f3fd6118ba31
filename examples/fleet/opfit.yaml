apiVersion: opfit.dev/v1alpha1
kind: Fleet
metadata: {name: platform}
spec:
  profiles: [base.yaml]
  releases:
    - name: widgets
      namespace: widgets
      sources: [../operator.yaml]
      profile: {ports: [{from: 5000, to: 5005}]}
    - name: gears
      namespace: gears
      sources: [gears.yaml]
      needs: [widgets]
  clusters:
    - {name: dev, context: dev}
    - {name: prod, context: prod, nodes: ../nodes.yaml, profiles: [prod.yaml]}
