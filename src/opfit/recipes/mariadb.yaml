apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: mariadb}
spec:
  source: github.com/mariadb-operator/mariadb-operator at v26.6.0
  versions: ["26.6"]
  containers:
    # No image is compiled in. The operator requires each in an env var, which the chart fills from a ConfigMap.
    - match: {env: MARIADB_OPERATOR_SA_PATH}
      images:
        - {env: RELATED_IMAGE_MARIADB}
        - {env: RELATED_IMAGE_MAXSCALE}
        - {env: RELATED_IMAGE_EXPORTER}
        - {env: RELATED_IMAGE_EXPORTER_MAXSCALE}
        - {env: MARIADB_OPERATOR_IMAGE}
      prefixes:
        - {env: RELATED_IMAGE_MARIADB_NAME, default: docker.io/library/mariadb}
      ports: &ports
        - {name: metrics, port: 8080, arg: "--metrics-addr=:{port}"}
        - {name: health, port: 8081, arg: "--health-addr=:{port}"}
    # The webhook and the certificate controller.
    - match: {image: mariadb-operator/mariadb-operator}
      ports: *ports
  resources:
    - match: {group: k8s.mariadb.com, kind: MariaDB}
      # Only the operator's env vars give these tags, so a resource without its operator is reported.
      images:
        - &image {path: spec.image, default: docker.io/library/mariadb, unknownWith: [spec], operatorSets: RELATED_IMAGE_MARIADB}
        - &metrics
          <<: *image
          path: spec.metrics.exporter.image
          default: prom/mysqld-exporter
          when: [metrics.enabled]
          operatorSets: RELATED_IMAGE_EXPORTER
        - &helper
          <<: *image
          path: spec.galera.agent.image
          default: ghcr.io/mariadb-operator/mariadb-operator
          when: [galera.enabled]
          operatorSets: MARIADB_OPERATOR_IMAGE
        - {<<: *helper, path: spec.galera.initContainer.image}
        - {<<: *helper, path: spec.replication.agent.image, when: [replication.enabled]}
        - {<<: *helper, path: spec.replication.initContainer.image, when: [replication.enabled]}
      components:
        # The Jobs that prepare and recover a Galera cluster, or restore a replica, take their tolerations from here.
        - name: "{name}"
          labels: {app.kubernetes.io/name: mariadb, app.kubernetes.io/instance: "{name}"}
          # The operator's own volume type lacks fields that a profile may use, so volumes are left out.
          fields: &server
            <<: &job
              tolerations: tolerations
              nodeSelector: nodeSelector
              # The operator's own affinity type has no podAffinity.
              nodeAffinity: affinity.nodeAffinity
              podAntiAffinity: affinity.podAntiAffinity
              priorityClassName: priorityClassName
              imagePullSecrets: imagePullSecrets
              resources: resources
              labels: podMetadata.labels
              annotations: podMetadata.annotations
            topologySpreadConstraints: topologySpreadConstraints
            imagePullPolicy: imagePullPolicy
            replicas: replicas
            env: env
        - &exporter
          name: "{name}-metrics"
          at: spec.metrics
          when: [enabled=true]
          fields:
            tolerations: exporter.tolerations
            nodeSelector: exporter.nodeSelector
            nodeAffinity: exporter.affinity.nodeAffinity
            podAntiAffinity: exporter.affinity.podAntiAffinity
            priorityClassName: exporter.priorityClassName
            imagePullSecrets: exporter.imagePullSecrets
            imagePullPolicy: exporter.imagePullPolicy
            resources: exporter.resources
            labels: exporter.podMetadata.labels
            annotations: exporter.podMetadata.annotations
        # Only some of the Jobs that restore a backup fall back on the fields of the servers.
        - name: "{name}-restore"
          at: spec.bootstrapFrom
          fields:
            tolerations: {path: restoreJob.tolerations, fallback: spec.tolerations}
            nodeSelector: {path: restoreJob.nodeSelector, fallback: spec.nodeSelector}
            nodeAffinity: restoreJob.affinity.nodeAffinity
            podAntiAffinity: restoreJob.affinity.podAntiAffinity
            imagePullSecrets: spec.imagePullSecrets
            resources: restoreJob.resources
    - match: {group: k8s.mariadb.com, kind: MaxScale}
      images:
        - {<<: *image, default: mariadb/maxscale, operatorSets: RELATED_IMAGE_MAXSCALE}
        - {<<: *metrics, default: mariadb/maxscale-prometheus-exporter-ubi, operatorSets: RELATED_IMAGE_EXPORTER_MAXSCALE}
      components:
        - name: "{name}"
          labels: {app.kubernetes.io/name: maxscale, app.kubernetes.io/instance: "{name}"}
          fields: *server
        - *exporter
    - match: {group: k8s.mariadb.com, kind: Backup}
      images: &copying
        - {default: ghcr.io/mariadb-operator/mariadb-operator, unknownWith: [spec], operatorSets: MARIADB_OPERATOR_IMAGE}
      components: &jobs [{name: "{name}", fields: *job}]
    - match: {group: k8s.mariadb.com, kind: Restore}
      images: *copying
      components: *jobs
    - match: {group: k8s.mariadb.com, kind: SqlJob}
      components: *jobs
    - match: {group: k8s.mariadb.com, kind: PhysicalBackup}
      images: *copying
      components:
        - name: "{name}"
          hint: a physical backup runs beside the server that it copies, so place the MariaDB
          fields: {tolerations: tolerations, priorityClassName: priorityClassName, imagePullSecrets: imagePullSecrets, resources: resources}
    - match: {group: k8s.mariadb.com, kind: ExternalMariaDB}
      images:
        # The Jobs for such a server take their tag from the version that it reports.
        - {path: spec.image, default: docker.io/library/mariadb, operatorSets: RELATED_IMAGE_MARIADB_NAME}
