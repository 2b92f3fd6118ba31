apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: camel-k}
spec:
  source: github.com/apache/camel-k at v2.10.1, and the release tags back to v1.2.0 for the base image and ports
  # Releases before 1.3 have neither port option.
  versions: [">=1.3 <=2.10"]
  watchedByDefault: true
  containers:
    - match: {image: apache/camel-k, container: camel-k-operator}
      # The image that integrations are built on. No env var sets it before 1.5.
      images:
        - {env: KAMEL_BASE_IMAGE, default: "eclipse-temurin:21-jdk", versions: [">=2.7 <=2.10"]}
        - {env: KAMEL_BASE_IMAGE, default: "eclipse-temurin:17-jdk", versions: ["2.6"]}
        - {env: KAMEL_BASE_IMAGE, default: "eclipse-temurin:17", versions: [">=2.1 <=2.5"]}
        - {env: KAMEL_BASE_IMAGE, default: "eclipse-temurin:11", versions: [">=1.10.4 <1.11", ">=1.11.1 <=2.0"]}
        - {env: KAMEL_BASE_IMAGE, default: "adoptopenjdk/openjdk11:slim", versions: [">=1.5 <1.10.4", "1.11.0"]}
      ports:
        - {name: metrics, port: 8080, arg: "--monitoring-port={port}"}
        - {name: health, port: 8081, arg: "--health-port={port}"}
  resources:
    - match: {group: camel.apache.org, kind: Integration}
      images: &native
        - path: spec.traits.quarkus.nativeBaseImage
          when: [spec.traits.quarkus.buildMode.*=native]
          default: "quay.io/quarkus/quarkus-micro-image:2.0"
          versions: ["2.10"]
        - path: spec.traits.quarkus.nativeBuilderImage
          when: [spec.traits.quarkus.buildMode.*=native]
          default: "quay.io/quarkus/ubi-quarkus-mandrel-builder-image:jdk-21"
          versions: ["2.10"]
      components:
        - name: "{name}"
          labels: {camel.apache.org/integration: "{name}"}
          hint: set the affinity trait, which has a grammar of its own
          fields:
            <<: &traits
              tolerations: {path: traits.toleration.taints, spelling: taints, needs: {traits.toleration.enabled: true}}
              imagePullSecrets: {path: traits.pull-secret.secretName, spelling: name}
              imagePullPolicy: traits.container.imagePullPolicy
              replicas: replicas
            nodeSelector: {path: template.spec.nodeSelector, needs: {template.spec.containers: []}}
            topologySpreadConstraints:
              {path: template.spec.topologySpreadConstraints, needs: {template.spec.containers: []}}
    - match: {group: camel.apache.org, kind: Pipe}
      images: *native
      components:
        - name: "{name}"
          labels: {camel.apache.org/integration: "{name}"}
          hint: set the affinity trait, which has a grammar of its own
          fields:
            <<: *traits
            nodeSelector:
              {path: integration.template.spec.nodeSelector, needs: {integration.template.spec.containers: []}}
    - match: {group: camel.apache.org, kind: IntegrationPlatform}
      components:
        # With the default strategy, builds run inside the operator.
        - name: "{name}-builder"
          at: spec.build.buildConfiguration
          when: [strategy=pod]
          labels: {camel.apache.org/component: builder}
          fields: {nodeSelector: nodeSelector}
