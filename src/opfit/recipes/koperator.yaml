apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: koperator}
spec:
  source: github.com/banzaicloud/koperator at 9b59b315 (v0.26.0-dev)
  versions: ["0.26"]
  watchedByDefault: true
  setsResources: true
  containers:
    - match:
        image: banzaicloud/kafka-operator
        all: {arg: --cert-manager-enabled=, workload: kafka-operator-operator}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-addr=:{port}"}
        - {name: health-probes, port: 8081, arg: "--health-probes-addr=:{port}"}
        - {name: webhook-server, port: 9443, arg: "--webhook-server-port={port}"}
        - {name: alerts, port: 9001, fixed: the alert receiver's address is compiled into the operator}
  resources:
    - match: {group: kafka.banzaicloud.io, kind: KafkaCluster}
      images:
        - {path: spec.clusterImage, default: "ghcr.io/banzaicloud/kafka:2.13-3.4.1"}
        # Brokers take their metrics reporter from this image too.
        - {path: spec.cruiseControlConfig.image, default: "ghcr.io/banzaicloud/cruise-control:2.5.123"}
        - {path: spec.monitoringConfig.jmxImage, default: "ghcr.io/banzaicloud/jmx-javaagent:0.16.1"}
        - {path: spec.envoyConfig.image, default: "envoyproxy/envoy:v1.22.2"}
      components:
        - name: "{name}-brokers-{key}"
          at: spec.brokerConfigGroups.*
          labels: &brokers {app: kafka, kafka_cr: "{name}"}
          fields:
            tolerations: tolerations
            nodeSelector: nodeSelector
            priorityClassName: priorityClassName
            imagePullSecrets: imagePullSecrets
            resources: resourceRequirements
            env: envs
            labels: brokerLabels
            annotations: brokerAnnotations
            securityContext: podSecurityContext
            containerSecurityContext: securityContext
            volumes: volumes
            volumeMounts: volumeMounts
            # Any affinity switches off the operator's own rule that keeps brokers apart, so that rule is carried over.
            affinity:
              path: affinity
              defaults:
                - when: [spec.oneBrokerPerNode]
                  value:
                    podAntiAffinity:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        - &apart {labelSelector: {matchLabels: *brokers}, topologyKey: kubernetes.io/hostname}
                - value: &spread
                    podAntiAffinity:
                      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: *apart}]
        - name: "{name}-broker-{key}"
          at: spec.brokers.*
          unless: [brokerConfigGroup]
          labels: &broker-pod {app: kafka, kafka_cr: "{name}", brokerId: "{key}"}
          fields: &own
            tolerations: brokerConfig.tolerations
            nodeSelector: brokerConfig.nodeSelector
            priorityClassName: brokerConfig.priorityClassName
            imagePullSecrets: brokerConfig.imagePullSecrets
            resources: brokerConfig.resourceRequirements
            env: brokerConfig.envs
            labels: brokerConfig.brokerLabels
            annotations: brokerConfig.brokerAnnotations
            securityContext: brokerConfig.podSecurityContext
            containerSecurityContext: brokerConfig.securityContext
            volumes: brokerConfig.volumes
            volumeMounts: brokerConfig.volumeMounts
            affinity:
              path: brokerConfig.affinity
              defaults:
                - when: [spec.oneBrokerPerNode]
                  value: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [*apart]}}
                - value: *spread
        - name: "{name}-broker-{key}"
          at: spec.brokers.*
          when: [brokerConfigGroup]
          overrides: true
          labels: *broker-pod
          fields: *own
        - name: "{name}-cruisecontrol"
          at: spec.cruiseControlConfig
          create: true
          unless: [cruiseControlEndpoint]
          labels: {app: cruisecontrol, kafka_cr: "{name}"}
          fields: &pod
            tolerations: tolerations
            nodeSelector: nodeSelector
            affinity: affinity
            priorityClassName: priorityClassName
            imagePullSecrets: imagePullSecrets
            resources: resourceRequirements
        - name: "{name}-envoy"
          at: spec.envoyConfig
          create: true
          when: [spec.listenersConfig.externalListeners]
          unless: [spec.ingressController=istioingress]
          labels: {app: envoyingress, kafka_cr: "{name}"}
          fields: &envoy {<<: *pod, topologySpreadConstraints: topologySpreadConstraints, replicas: replicas}
        - name: "{name}-envoy-{key}"
          at: spec.listenersConfig.externalListeners.*.config.ingressConfig.*.envoyConfig
          overrides: true
          fields: *envoy
        - name: "{name}-istioingress"
          at: spec.istioIngressConfig
          create: true
          when: [spec.ingressController=istioingress, spec.listenersConfig.externalListeners]
          labels: {app: istioingress, kafka_cr: "{name}"}
          fields: &istio
            tolerations: tolerations
            nodeSelector: nodeSelector
            replicas: replicas
            resources: resourceRequirements
            env: envs
        - name: "{name}-istioingress-{key}"
          at: spec.listenersConfig.externalListeners.*.config.ingressConfig.*.istioIngressConfig
          overrides: true
          fields: *istio
  portRules:
    - group: kafka.banzaicloud.io
      kind: KafkaCluster
      defaults:
        spec.ingressController: envoy
        spec.envoyConfig.adminPort: 8081
        spec.envoyConfig.healthCheckPort: 8080
        spec.listenersConfig.externalListeners[*].accessMethod: LoadBalancer
        spec.listenersConfig.externalListeners[*].anyCastPort: 29092
        spec.listenersConfig.externalListeners[*].ingressControllerTargetPort: 29092
      ports:
        internal: {path: "spec.listenersConfig.internalListeners[*].containerPort", title: "the port of listener '{name}'"}
        external: {path: "spec.listenersConfig.externalListeners[*].containerPort", title: "the port of listener '{name}'"}
        brokers: &broker-ports
          path: spec.listenersConfig.externalListeners[*].externalStartingPort
          title: "the external port of listener '{name}'"
          plus: {path: "spec.brokers[*].id", of: brokers}
        onNodes:
          <<: *broker-ports
          when: &on-nodes {"spec.listenersConfig.externalListeners[*].accessMethod": NodePort}
        behindBalancer:
          <<: *broker-ports
          when: &balanced {"spec.listenersConfig.externalListeners[*].accessMethod": LoadBalancer}
        target:
          path: spec.listenersConfig.externalListeners[*].ingressControllerTargetPort
          title: "the ingress controller's target port of listener '{name}'"
        anyCast:
          path: spec.listenersConfig.externalListeners[*].anyCastPort
          title: "the any-cast port of listener '{name}'"
          when: *balanced
          unlessEqualTo: target
        admin: {path: spec.envoyConfig.adminPort, title: envoy's admin port, when: &with-envoy {spec.ingressController: envoy}}
        health: {path: spec.envoyConfig.healthCheckPort, title: envoy's health-check port, when: *with-envoy}
      checks:
        # The rules of the operator's own webhook, in its order.
        - ports: [internal, external]
          tests: [{must: beUnique, fix: give each listener a port of its own}]
        - ports: [brokers]
          tests:
            - &starting
              must: beInRange
              unless: &chosen {<<: *on-nodes, "spec.listenersConfig.externalListeners[*].externalStartingPort": 0}
              message: invalid external listener starting port number
              fix: a broker's port is externalStartingPort plus its id, so choose another start
            - {<<: *starting, must: differ, from: [admin, health, target]}
        - ports: [admin]
          tests:
            - &ingress {must: differ, from: [health], message: invalid target port number for ingress controller deployment}
        - ports: [target]
          tests:
            - {<<: *ingress, from: [admin], when: *balanced}
            - {<<: *ingress, from: [health], when: *balanced}
        # What that webhook leaves unchecked.
        - ports: [admin, health]
          tests: [{must: beInRange}]
        - ports: [anyCast]
          tests: [{must: beInRange}, {must: differ, from: [brokers, admin, health]}]
        - ports: [onNodes]
          tests:
            - {must: differ, from: [onNodes], unless: *chosen, message: overlapping external ports}
            - {must: beNodePort, unless: *chosen}
            - must: notBeUsed
              when: *chosen
              severity: warning
              message: 0 lets Kubernetes choose the node ports, and the operator's webhook may refuse it where a broker has id 0
        # Each listener has a load balancer of its own, so this only matters where they share an address.
        - ports: [behindBalancer]
          tests: [{must: differ, from: [behindBalancer], severity: warning, message: overlapping external ports}]
