apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: opentelemetry}
spec:
  source: github.com/open-telemetry/opentelemetry-operator at v0.158.0
  versions: ["0.158"]
  containers:
    - match:
        image: opentelemetry-operator/opentelemetry-operator
        workload: opentelemetry-operator-controller-manager
        all: {arg: --collector-image=, env: ENABLE_WEBHOOKS}
      images:
        - arg: --collector-image
          config: collector-image
          env: RELATED_IMAGE_COLLECTOR
          default: "ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector:0.158.0"
          versions: ["0.158"]
        - arg: --clusterobservability-collector-image
          config: clusterobservability-collector-image
          default: "ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector-k8s:0.158.0"
          versions: ["0.158"]
        - arg: --target-allocator-image
          config: targetallocator-image
          env: RELATED_IMAGE_TARGET_ALLOCATOR
          default: "ghcr.io/open-telemetry/opentelemetry-operator/target-allocator:0.158.0"
          versions: ["0.158"]
        - arg: --operator-opamp-bridge-image
          config: operatoropampbridge-image
          env: RELATED_IMAGE_OPERATOR_OPAMP_BRIDGE
          default: "ghcr.io/open-telemetry/opentelemetry-operator/operator-opamp-bridge:0.158.0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-java-image
          config: auto-instrumentation-java-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_JAVA
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-java:2.30.0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-nodejs-image
          config: auto-instrumentation-node-js-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_NODEJS
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-nodejs:0.78.0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-python-image
          config: auto-instrumentation-python-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_PYTHON
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-python:0.64b0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-dotnet-image
          config: auto-instrumentation-dot-net-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_DOTNET
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-dotnet:1.16.0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-go-image
          config: auto-instrumentation-go-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_GO
          default: "ghcr.io/open-telemetry/opentelemetry-go-instrumentation/autoinstrumentation-go:v0.24.0"
          versions: ["0.158"]
        - arg: --auto-instrumentation-apache-httpd-image
          config: auto-instrumentation-apache-httpd-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_APACHE_HTTPD
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-apache-httpd:1.0.4"
          versions: ["0.158"]
        - arg: --auto-instrumentation-nginx-image
          config: auto-instrumentation-nginx-image
          env: RELATED_IMAGE_AUTO_INSTRUMENTATION_NGINX
          default: "ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-apache-httpd:1.0.4"
          versions: ["0.158"]
      ports:
        - {name: metrics, port: 8443, arg: "--metrics-addr=:{port}"}
        - {name: health, port: 8081, arg: "--health-probe-addr=:{port}"}
        - {name: webhook-server, port: 9443, arg: "--webhook-port={port}"}
  resources:
    - match: {group: opentelemetry.io, kind: OpenTelemetryCollector}
      images:
        - {path: spec.image, operatorSets: --collector-image}
        - &allocator
          path: spec.targetAllocator.image
          when: [spec.targetAllocator.enabled]
          operatorSets: --target-allocator-image
      # A sidecar has no pod of its own, and the schema refuses placement for it.
      components:
        - &deployed
          name: "{name}-collector"
          unless: [mode=daemonset|sidecar]
          # The schema's rules read the mode, which only the operator's webhook would fill in.
          needs: {mode: deployment}
          labels: {app.kubernetes.io/name: "{name}-collector", app.kubernetes.io/component: opentelemetry-collector}
          hint: &hint these pods take pull secrets only from a ServiceAccount, so name one of yours in serviceAccount
          fields: &pod
            dnsPolicy: dnsPolicy
            hostNetwork: hostNetwork
            <<: &bridge
              tolerations: tolerations
              nodeSelector: nodeSelector
              affinity: affinity
              topologySpreadConstraints: topologySpreadConstraints
              priorityClassName: priorityClassName
              imagePullPolicy: imagePullPolicy
              replicas: replicas
              resources: resources
              env: env
              annotations: podAnnotations
              securityContext: podSecurityContext
              containerSecurityContext: securityContext
              volumes: volumes
              volumeMounts: volumeMounts
        - {<<: *deployed, when: [mode=daemonset], unless: [], daemon: true}
        - name: "{name}-targetallocator"
          at: spec.targetAllocator
          when: [enabled]
          labels: &allocated {app.kubernetes.io/name: "{name}-targetallocator", app.kubernetes.io/component: opentelemetry-targetallocator}
          hint: *hint
          fields:
            tolerations: tolerations
            nodeSelector: nodeSelector
            affinity: affinity
            topologySpreadConstraints: topologySpreadConstraints
            replicas: replicas
            resources: resources
            env: env
    - match: {group: opentelemetry.io, kind: TargetAllocator}
      images: [{<<: *allocator, path: spec.image, when: []}]
      components: [{name: "{name}-targetallocator", labels: *allocated, hint: *hint, fields: *pod}]
    - match: {group: opentelemetry.io, kind: OpAMPBridge}
      images:
        - {path: spec.image, operatorSets: --operator-opamp-bridge-image}
      components:
        - name: "{name}-opamp-bridge"
          labels: {app.kubernetes.io/name: "{name}-opamp-bridge", app.kubernetes.io/component: opentelemetry-opamp-bridge}
          hint: *hint
          fields: *bridge
    - match: {group: opentelemetry.io, kind: Instrumentation}
      # These run inside the pods of applications. A webhook fills in every one, whichever languages are used.
      images:
        - {path: spec.java.image, operatorSets: --auto-instrumentation-java-image}
        - {path: spec.nodejs.image, operatorSets: --auto-instrumentation-nodejs-image}
        - {path: spec.python.image, operatorSets: --auto-instrumentation-python-image}
        - {path: spec.dotnet.image, operatorSets: --auto-instrumentation-dotnet-image}
        - {path: spec.go.image, operatorSets: --auto-instrumentation-go-image}
        - {path: spec.apacheHttpd.image, operatorSets: --auto-instrumentation-apache-httpd-image}
        - {path: spec.nginx.image, operatorSets: --auto-instrumentation-nginx-image}
    - match: {group: opentelemetry.io, kind: ClusterObservability}
      images:
        - default: "ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector-k8s:0.158.0"
          versions: ["0.158"]
          operatorSets: --clusterobservability-collector-image
      components: [{name: "{name}-collectors"}]
