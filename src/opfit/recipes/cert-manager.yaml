apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: cert-manager}
spec:
  source: github.com/cert-manager/cert-manager at v1.21.1
  versions: ["1.21"]
  watchedByDefault: true
  setsResources: true
  containers:
    - match: {image: cert-manager-controller, container: cert-manager-controller, arg: --acme-http01-solver-image=}
      images:
        - {arg: --acme-http01-solver-image, default: "quay.io/jetstack/cert-manager-acmesolver:v{version}"}
      ports:
        - &metrics {name: http-metrics, port: 9402, arg: "--metrics-listen-address=0.0.0.0:{port}"}
        - {name: http-healthz, port: 9403, arg: "--internal-healthz-listen-address=0.0.0.0:{port}"}
    - match: {image: cert-manager-webhook, container: cert-manager-webhook}
      ports:
        - *metrics
        - {name: https, port: 6443, arg: "--secure-port={port}"}
        - {name: healthcheck, port: 6080, arg: "--healthz-port={port}"}
    - match: {image: cert-manager-cainjector, container: cert-manager-cainjector}
      ports: [*metrics]
  resources:
    - match: {group: cert-manager.io, kind: Issuer}
      components: &solvers
        - name: "{name}-solver"
          at: spec.acme.solvers.*.http01.ingress
          labels: &solver {acme.cert-manager.io/http01-solver: "true"}
          fields: &pod
            tolerations: podTemplate.spec.tolerations
            nodeSelector: podTemplate.spec.nodeSelector
            affinity: podTemplate.spec.affinity
            priorityClassName: podTemplate.spec.priorityClassName
            imagePullSecrets: podTemplate.spec.imagePullSecrets
            resources: podTemplate.spec.resources
            labels: podTemplate.metadata.labels
            annotations: podTemplate.metadata.annotations
        - {name: "{name}-solver", at: spec.acme.solvers.*.http01.gatewayHTTPRoute, labels: *solver, fields: *pod}
    - match: {group: cert-manager.io, kind: ClusterIssuer}
      components: *solvers
