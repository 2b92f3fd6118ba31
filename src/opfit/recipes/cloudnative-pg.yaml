apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: cloudnative-pg}
spec:
  source: github.com/cloudnative-pg/cloudnative-pg at v1.30.0
  versions: ["1.30"]
  watchedByDefault: true
  containers:
    - match: {image: cloudnative-pg/cloudnative-pg, arg: --config-map-name=cnpg-, workload: cnpg-controller-manager}
      images:
        - {env: OPERATOR_IMAGE_NAME, default: "ghcr.io/cloudnative-pg/cloudnative-pg:{version}"}
        # Patch releases change these two.
        - {env: POSTGRES_IMAGE_NAME, default: &postgres "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie", versions: ["1.30.0"]}
        - {env: PGBOUNCER_IMAGE_NAME, default: "ghcr.io/cloudnative-pg/pgbouncer:1.25.1", versions: ["1.30.0"]}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: webhook-server, port: 9443, arg: "--webhook-port={port}"}
    # The Barman Cloud plugin adds a sidecar to instances. Its manifest keeps that image in a Secret.
    - match: {all: {container: barman-cloud, env: SIDECAR_IMAGE}}
      versionFrom: {imageTag: false, label: null}
      images: [{env: SIDECAR_IMAGE}]
  resources:
    - match: {group: postgresql.cnpg.io, kind: Cluster}
      images:
        - path: spec.imageName
          unless: [spec.imageCatalogRef]
          default: *postgres
          versions: ["1.30.0"]
          operatorSets: POSTGRES_IMAGE_NAME
      components:
        # The Jobs that bootstrap and join instances are placed like them.
        - name: "{name}"
          labels: {cnpg.io/cluster: "{name}", cnpg.io/podRole: instance}
          fields:
            tolerations: affinity.tolerations
            nodeSelector: affinity.nodeSelector
            nodeAffinity: affinity.nodeAffinity
            podAffinity: affinity.additionalPodAffinity
            podAntiAffinity: affinity.additionalPodAntiAffinity
            topologySpreadConstraints: topologySpreadConstraints
            priorityClassName: priorityClassName
            imagePullSecrets: imagePullSecrets
            imagePullPolicy: imagePullPolicy
            replicas: instances
            resources: resources
            env: env
            labels: inheritedMetadata.labels
            annotations: inheritedMetadata.annotations
    - match: {group: postgresql.cnpg.io, kind: Pooler}
      images:
        - path: spec.pgbouncer.image
          unless: [spec.pgbouncer.imageCatalogRef]
          default: "ghcr.io/cloudnative-pg/pgbouncer:1.25.1"
          versions: ["1.30.0"]
          operatorSets: PGBOUNCER_IMAGE_NAME
      components:
        - name: "{name}"
          labels: {cnpg.io/poolerName: "{name}"}
          fields:
            # The schema wants a list of containers in any template. The operator adds its own to it.
            tolerations: {path: template.spec.tolerations, needs: &containers {template.spec.containers: []}}
            nodeSelector: {path: template.spec.nodeSelector, needs: *containers}
            affinity: {path: template.spec.affinity, needs: *containers}
            topologySpreadConstraints: {path: template.spec.topologySpreadConstraints, needs: *containers}
            priorityClassName: {path: template.spec.priorityClassName, needs: *containers}
            imagePullSecrets: {path: template.spec.imagePullSecrets, needs: *containers}
            runtimeClassName: {path: template.spec.runtimeClassName, needs: *containers}
            hostNetwork: {path: template.spec.hostNetwork, needs: *containers}
            dnsPolicy: {path: template.spec.dnsPolicy, needs: *containers}
            labels: template.metadata.labels
            annotations: template.metadata.annotations
            replicas: instances
