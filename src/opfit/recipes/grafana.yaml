apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: grafana}
spec:
  source: github.com/grafana/grafana-operator at v5.24.0
  versions: ["5.24"]
  containers:
    # The operator ignores RELATED_IMAGE_GRAFANA unless it has a digest, so the image is otherwise set in each resource.
    - match: {image: grafana/grafana-operator, container: grafana-operator, workload: grafana-operator-controller-manager-v5}
      images:
        - {env: RELATED_IMAGE_GRAFANA, digestOnly: true}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: health, port: 8081, arg: "--health-probe-bind-address=:{port}"}
  resources:
    - match: {group: grafana.integreatly.org, kind: Grafana}
      images:
        # spec.version takes a tag or a whole image, so the image is written there and a later version still counts.
        - {path: spec.version, when: [&whole "version=*[:/@]*"]}
        - &tag
          path: spec.version
          default: "docker.io/grafana/grafana:13.0.1"
          tags: ["{spec.version}"]
          versions: ["5.24"]
          when: [version]
          unless: [external, *whole, "version<13"]
          # The operator turns gzip off from Grafana 13, and cannot read the version from a whole image.
          needs: {spec.config.server.enable_gzip: "false"}
        - {<<: *tag, when: ["version<13"], unless: [external], needs: {}}
        - {<<: *tag, when: [], unless: [external, version], operatorSets: RELATED_IMAGE_GRAFANA}
      components:
        - name: "{name}-deployment"
          at: spec.deployment.spec
          create: true
          unless: [spec.external]
          fields:
            tolerations: template.spec.tolerations
            nodeSelector: template.spec.nodeSelector
            affinity: template.spec.affinity
            topologySpreadConstraints: template.spec.topologySpreadConstraints
            priorityClassName: template.spec.priorityClassName
            imagePullSecrets: template.spec.imagePullSecrets
            runtimeClassName: template.spec.runtimeClassName
            hostNetwork: template.spec.hostNetwork
            dnsPolicy: template.spec.dnsPolicy
            labels: template.metadata.labels
            annotations: template.metadata.annotations
            replicas: replicas
