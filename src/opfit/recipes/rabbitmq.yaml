apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: rabbitmq}
spec:
  source: github.com/rabbitmq/cluster-operator at v2.22.3, and the other 2.22 tags for images
  versions: ["2.22"]
  containers:
    # The container is called "operator" and has no env var of its own, so the workload's name is the second clue.
    - match: {image: rabbitmq/cluster-operator, workload: rabbitmq-cluster-operator}
      images:
        - {env: DEFAULT_RABBITMQ_IMAGE, default: "rabbitmq:4.2.6-management", versions: ["2.22"]}
        - {env: DEFAULT_USER_UPDATER_IMAGE, default: "ghcr.io/rabbitmq/default-user-credential-updater:1.0.14", versions: ["2.22"]}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: health, port: 8081, arg: "--health-probe-bind-address=:{port}"}
        - {port: 9443, fixed: the operator has no option for its webhook's port}
  resources:
    - match: {group: rabbitmq.com, kind: RabbitmqCluster}
      # A webhook copies the operator's defaults into these fields, so a cluster that exists keeps the image that it has.
      images:
        - {path: spec.image, operatorSets: DEFAULT_RABBITMQ_IMAGE}
        - path: spec.secretBackend.vault.defaultUserUpdaterImage
          when: [spec.secretBackend.vault.defaultUserPath]
          # An empty name switches that sidecar off.
          unless: ["spec.secretBackend.vault.defaultUserUpdaterImage=*"]
          operatorSets: DEFAULT_USER_UPDATER_IMAGE
      components:
        - name: "{name}-server"
          labels: {app.kubernetes.io/name: "{name}", app.kubernetes.io/component: rabbitmq}
          fields:
            # The override is merged over the pod, so its tolerations replace the plain field's.
            tolerations: {path: tolerations, overriddenBy: override.statefulSet.spec.template.spec.tolerations}
            affinity: affinity
            imagePullSecrets: imagePullSecrets
            replicas: replicas
            resources:
              path: resources
              defaults: [{value: {limits: {cpu: 2000m, memory: 2Gi}, requests: {cpu: 1000m, memory: 2Gi}}}]
            # The schema demands a list of containers in the override, and an empty one changes nothing.
            nodeSelector:
              path: override.statefulSet.spec.template.spec.nodeSelector
              needs: &containers {override.statefulSet.spec.template.spec.containers: []}
            priorityClassName:
              path: override.statefulSet.spec.template.spec.priorityClassName
              needs: *containers
            runtimeClassName:
              path: override.statefulSet.spec.template.spec.runtimeClassName
              needs: *containers
            labels: override.statefulSet.spec.template.metadata.labels
            annotations: override.statefulSet.spec.template.metadata.annotations
            topologySpreadConstraints:
              path: override.statefulSet.spec.template.spec.topologySpreadConstraints
              needs: *containers
