apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: zalando-postgres}
spec:
  source: github.com/zalando/postgres-operator at v2.0.1
  versions: ["2.0"]
  setsResources: true
  containers:
    - match: {env: POSTGRES_OPERATOR_CONFIGURATION_OBJECT}
      ports: &ports
        - {port: 8080, fixed: it is set by api_port in the operator's configuration}
    # Without that env var, the configuration is a ConfigMap. The two names here are each too common to count alone.
    - match:
        image: zalando/postgres-operator
        all: {container: postgres-operator, env: CONFIG_MAP_NAME}
      images:
        - {config: docker_image, default: &spilo "ghcr.io/zalando/spilo-18:4.1-p2", versions: &read ["2.0.1"]}
        - config: connection_pooler_image
          default: &pooler "ghcr.io/zalando/postgres-operator/pgbouncer:v2.0.1"
          versions: *read
        - config: logical_backup_docker_image
          default: &backup "ghcr.io/zalando/postgres-operator/logical-backup:v2.0.1"
          versions: *read
      ports: *ports
  resources:
    # A cluster without an image of its own takes the one from here.
    - match: {group: acid.zalan.do, kind: OperatorConfiguration}
      images:
        - {path: configuration.docker_image, default: *spilo, versions: *read}
        - {path: configuration.connection_pooler.connection_pooler_image, default: *pooler, versions: *read}
        - {path: configuration.logical_backup.logical_backup_docker_image, default: *backup, versions: *read}
        - {path: configuration.sidecar_docker_images.*}
    - match: {group: acid.zalan.do, kind: postgresql}
      images:
        - {path: spec.dockerImage}
        - {path: spec.connectionPooler.dockerImage}
      components:
        - name: "{name}"
          labels: {application: spilo, cluster-name: "{name}"}
          hint: &hint use nodeAffinity for nodes, and put pull secrets in the operator's pod_service_account_definition
          fields:
            # A cluster's own list takes the place of the configured toleration, so that is carried over.
            tolerations: &tolerations
              path: tolerations
              configured:
                - group: acid.zalan.do
                  kind: OperatorConfiguration
                  namedBy: POSTGRES_OPERATOR_CONFIGURATION_OBJECT
                  path: configuration.kubernetes.toleration
                  spelling: toleration
                - {kind: ConfigMap, namedBy: CONFIG_MAP_NAME, path: data.toleration, spelling: toleration}
            nodeAffinity: nodeAffinity
            topologySpreadConstraints: topologySpreadConstraints
            priorityClassName: podPriorityClassName
            replicas: numberOfInstances
            env: env
            resources: resources
            annotations: podAnnotations
        # These have no fields of their own, and take some of the database's.
        - &pooled
          name: "{name}-pooler"
          when: [enableConnectionPooler=true]
          hint: *hint
          fields: {tolerations: *tolerations, nodeAffinity: nodeAffinity}
        - {<<: *pooled, when: [connectionPooler], unless: [enableConnectionPooler=true|false]}
        - {<<: *pooled, name: "{name}-pooler-repl", when: [enableReplicaConnectionPooler]}
        - {name: "logical-backup-{name}", when: [enableLogicalBackup], hint: *hint, fields: {tolerations: *tolerations}}
