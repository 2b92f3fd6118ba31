apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: keda}
spec:
  source: github.com/kedacore/keda at v2.20.0
  versions: [">=2.11 <=2.20"]
  containers:
    - match: {image: kedacore/keda, container: keda-operator}
      ports:
        - &metrics {port: 8080, arg: "--metrics-bind-address=:{port}"}
        - &health {port: 8081, arg: "--health-probe-bind-address=:{port}"}
        - {port: 9666, arg: "--metrics-service-bind-address=:{port}"}
    - match: {image: keda-admission-webhooks, container: keda-admission-webhooks}
      ports: [*metrics, *health, {port: 9443, arg: "--port={port}"}]
    - match: {image: keda-metrics-apiserver, container: keda-metrics-apiserver}
      ports: [{port: 8080, arg: "--port={port}"}]
  resources:
    # The only pods that the operator makes are those of these Jobs, and it has no image of its own for them.
    - match: {group: keda.sh, kind: ScaledJob}
      components:
        - name: "{name}"
          at: spec.jobTargetRef
          podSpec: template.spec
          labels: {scaledjob.keda.sh/name: "{name}"}
          fields: {labels: template.metadata.labels, annotations: template.metadata.annotations}
