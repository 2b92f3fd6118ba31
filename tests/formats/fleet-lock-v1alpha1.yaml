# Written by `opfit fleet lock`.
apiVersion: opfit.dev/v1alpha1
kind: FleetLock
metadata:
  name: platform
spec:
  sources:
  - source:
      chart: app
      repo: https://charts.example.com
      version: 1.x
    digest: sha256:c7122cfd2c7013ed07d7483ef842a5a701999fb589afaa1ea2d310239d7714f3
    version: 1.0.0
  - source:
      url: https://example.com/app.yaml
    digest: sha256:fa294c335de09f4b7b5b213d30cc63a2112a67e1873c5ebe585e4267e46155ff
  images:
    registry.example.com/a/app:1: sha256:09f7248da91ff877f95c7d19133fe293a0ecf8ed4d576bf1436cad47547d05fe
