apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: quarkus}
spec:
  source: the configuration reference and the management interface guide of github.com/quarkusio/quarkus
  versions: [">=2 <=3"]
  framework: true
  containers:
    # The health path shows the framework, and the probe's port shows which of its servers answers there.
    - match: {probe: ":8080/q/health"}
      ports:
        - {port: 8080, env: QUARKUS_HTTP_PORT}
    - match: {probe: ":9000/q/health"}
      ports:
        - {port: 9000, env: QUARKUS_MANAGEMENT_PORT}
