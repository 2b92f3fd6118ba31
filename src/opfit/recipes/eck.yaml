apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: eck}
spec:
  source: github.com/elastic/cloud-on-k8s at v3.5.0
  versions: ["3.5"]
  setsResources: true
  containers:
    - match: {image: eck/eck-operator, arg: --config=/conf/eck.yaml}
      prefixes:
        - arg: --container-registry
          env: CONTAINER_REGISTRY
          config: container-registry
          default: docker.elastic.co
          unknownWith: [container-repository, container-suffix, ubi-only]
      ports:
        - {name: https-webhook, port: 9443, arg: "--webhook-port={port}"}
  resources:
    - match: {group: elasticsearch.k8s.elastic.co, kind: Elasticsearch, plural: elasticsearches}
      images:
        - &image
          path: spec.image
          default: "docker.elastic.co/elasticsearch/elasticsearch:{spec.version}"
          operatorSets: --container-registry
        # Stack monitoring adds these sidecars, which have no field.
        - &metrics
          default: "docker.elastic.co/beats/metricbeat:{spec.version}"
          when: [monitoring.metrics.elasticsearchRefs]
          operatorSets: --container-registry
        - &logs
          default: "docker.elastic.co/beats/filebeat:{spec.version}"
          when: [monitoring.logs.elasticsearchRefs]
          operatorSets: --container-registry
      components:
        - name: "{name}-es-{key}"
          at: spec.nodeSets.*
          labels: {elasticsearch.k8s.elastic.co/statefulset-name: "{name}-es-{key}"}
          fields:
            <<: &pod
              tolerations: podTemplate.spec.tolerations
              nodeSelector: podTemplate.spec.nodeSelector
              affinity: podTemplate.spec.affinity
              topologySpreadConstraints: podTemplate.spec.topologySpreadConstraints
              priorityClassName: podTemplate.spec.priorityClassName
              runtimeClassName: podTemplate.spec.runtimeClassName
              imagePullSecrets: podTemplate.spec.imagePullSecrets
              labels: podTemplate.metadata.labels
              annotations: podTemplate.metadata.annotations
              hostNetwork: podTemplate.spec.hostNetwork
              dnsPolicy: podTemplate.spec.dnsPolicy
            replicas: count
            resources: resources
            # Any affinity at all switches off the operator's own, which spreads a cluster over nodes.
            affinity:
              path: podTemplate.spec.affinity
              defaults:
                - value:
                    podAntiAffinity:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        - weight: 100
                          podAffinityTerm:
                            topologyKey: kubernetes.io/hostname
                            labelSelector: {matchLabels: {elasticsearch.k8s.elastic.co/cluster-name: "{name}"}}
    - match: {group: kibana.k8s.elastic.co, kind: Kibana}
      images:
        - {<<: *image, default: "docker.elastic.co/kibana/kibana:{spec.version}"}
        - *metrics
        - *logs
      components:
        - name: "{name}-kb"
          labels: {kibana.k8s.elastic.co/name: "{name}"}
          fields: &counted {<<: *pod, replicas: count, resources: resources}
    - match: {group: apm.k8s.elastic.co, kind: ApmServer}
      images:
        - {<<: *image, default: "docker.elastic.co/apm/apm-server:{spec.version}"}
      components:
        - name: "{name}-apm-server"
          labels: {apm.k8s.elastic.co/name: "{name}"}
          fields: *counted
    - match: {group: enterprisesearch.k8s.elastic.co, kind: EnterpriseSearch, plural: enterprisesearches}
      images:
        - {<<: *image, default: "docker.elastic.co/enterprise-search/enterprise-search:{spec.version}"}
      components:
        - name: "{name}-ent"
          labels: {enterprisesearch.k8s.elastic.co/name: "{name}"}
          fields: *counted
    - match: {group: logstash.k8s.elastic.co, kind: Logstash, plural: logstashes}
      images:
        - {<<: *image, default: "docker.elastic.co/logstash/logstash:{spec.version}"}
        - *metrics
        - *logs
      components:
        - name: "{name}-ls"
          labels: {logstash.k8s.elastic.co/name: "{name}"}
          fields: *counted
    - match: {group: beat.k8s.elastic.co, kind: Beat}
      images:
        # Any other type has to name its image.
        - <<: *image
          default: "docker.elastic.co/beats/{spec.type}:{spec.version}"
          when: ["type=filebeat|metricbeat|heartbeat|auditbeat|journalbeat|packetbeat"]
        - *metrics
        - *logs
      components:
        - &beat
          name: "{name}-beat"
          at: spec.deployment
          labels: {beat.k8s.elastic.co/name: "{name}"}
          fields: {<<: *pod, replicas: replicas}
        - {<<: *beat, at: spec.daemonSet, daemon: true, fields: *pod}
    - match: {group: agent.k8s.elastic.co, kind: Agent}
      images:
        - {<<: *image, default: "docker.elastic.co/elastic-agent/elastic-agent:{spec.version}", when: ["version>=9"]}
        - {<<: *image, default: "docker.elastic.co/beats/elastic-agent:{spec.version}", when: ["version<9"]}
      components:
        - &agent
          name: "{name}-agent"
          at: spec.deployment
          labels: {agent.k8s.elastic.co/name: "{name}"}
          fields: {<<: *pod, replicas: replicas}
        - {<<: *agent, at: spec.daemonSet, daemon: true, fields: *pod}
        - {<<: *agent, at: spec.statefulSet}
    - match: {group: maps.k8s.elastic.co, kind: ElasticMapsServer}
      images:
        - {<<: *image, default: "docker.elastic.co/elastic-maps-service/elastic-maps-server:{spec.version}", when: ["version>=8.16"]}
        # Older versions end in -ubi or -ubi8, so they are only reported.
        - {<<: *image, default: "docker.elastic.co/elastic-maps-service/elastic-maps-server-ubi:{spec.version}", when: ["version<8.16"], unknownWith: [version]}
      components:
        - name: "{name}-ems"
          labels: {maps.k8s.elastic.co/name: "{name}"}
          fields: *counted
    - match: {group: packageregistry.k8s.elastic.co, kind: PackageRegistry}
      images:
        - {<<: *image, default: "docker.elastic.co/package-registry/distribution:lite-{spec.version}", when: ["version>=8.15.1"]}
        - {<<: *image, default: "docker.elastic.co/package-registry/distribution:lite-8.15.1", when: ["version<8.15.1"]}
      components:
        - name: "{name}-epr"
          labels: {packageregistry.k8s.elastic.co/name: "{name}"}
          fields: *counted
    - match: {group: autoops.k8s.elastic.co, kind: AutoOpsAgentPolicy}
      images:
        - {<<: *image, default: "docker.elastic.co/elastic-agent/elastic-otel-collector-wolfi:{spec.version}"}
      components:
        - name: "{name}-autoops"
          labels: {autoops.k8s.elastic.co/policy-name: "{name}"}
          fields: {<<: *pod, resources: resources}
