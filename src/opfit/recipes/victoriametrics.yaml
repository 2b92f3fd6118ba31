apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: victoriametrics}
spec:
  source: github.com/VictoriaMetrics/operator at v0.74.1
  versions: ["0.74"]
  setsResources: true
  containers:
    # The chart always sets this env var. The config reloader shares the repository, so the image alone is not enough.
    - match:
        env: VM_ENABLEDPROMETHEUSCONVERTEROWNERREFERENCES
        all: {image: victoriametrics/operator, container: manager}
      # The chart sets it from global.image.registry.
      registryEnv: VM_CONTAINERREGISTRY
      images:
        # The operator leaves a variant such as -ubi out of this tag, and {version} would keep it.
        - &reloader-option
          env: VM_CONFIG_RELOADER_IMAGE
          default: "victoriametrics/operator:config-reloader-v0.74.1"
          tags: ["config-reloader-{env.VM_OPERATOR_VERSION}"]
          versions: ["0.74.1"]
        - {<<: *reloader-option, default: "victoriametrics/operator:config-reloader-v0.74.0", versions: ["0.74.0"]}
        - {<<: *reloader-option, default: "victoriametrics/operator:config-reloader-v{version}", versions: ["<0.74", ">0.74"]}
        # This older name wins where it is set.
        - {env: VM_CUSTOMCONFIGRELOADERIMAGE}
        - env: VM_VMSINGLEDEFAULT_IMAGE
          default: "victoriametrics/victoria-metrics:v1.148.0"
          <<: &repository {repositoryOnly: true, versions: ["0.74.1"]}
          tags: ["{env.VM_VMSINGLEDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}"]
        - env: VM_VMAGENTDEFAULT_IMAGE
          default: "victoriametrics/vmagent:v1.148.0"
          <<: *repository
          tags: ["{env.VM_VMAGENTDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}"]
        - env: VM_VMALERTDEFAULT_IMAGE
          default: "victoriametrics/vmalert:v1.148.0"
          <<: *repository
          tags: ["{env.VM_VMALERTDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}"]
        - env: VM_VMAUTHDEFAULT_IMAGE
          default: "victoriametrics/vmauth:v1.148.0"
          <<: *repository
          tags: ["{env.VM_VMAUTHDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}"]
        - env: VM_VMALERTMANAGER_ALERTMANAGERDEFAULTBASEIMAGE
          default: "prom/alertmanager:v0.31.0"
          <<: *repository
          tags: ["{env.VM_VMALERTMANAGER_ALERTMANAGERVERSION}"]
        - env: VM_VMANOMALYDEFAULT_IMAGE
          default: "victoriametrics/vmanomaly:v1.30.0"
          <<: *repository
          tags: ["{env.VM_VMANOMALYDEFAULT_VERSION}", "{env.VM_ANOMALY_VERSION}"]
        - env: VM_VLSINGLEDEFAULT_IMAGE
          default: "victoriametrics/victoria-logs:v1.52.0"
          <<: *repository
          tags: ["{env.VM_VLSINGLEDEFAULT_VERSION}", "{env.VM_LOGS_VERSION}"]
        - env: VM_VLAGENTDEFAULT_IMAGE
          default: "victoriametrics/vlagent:v1.52.0"
          <<: *repository
          tags: ["{env.VM_VLAGENTDEFAULT_VERSION}", "{env.VM_LOGS_VERSION}"]
        - env: VM_VTSINGLEDEFAULT_IMAGE
          default: "victoriametrics/victoria-traces:v0.10.0"
          <<: *repository
          tags: ["{env.VM_VTSINGLEDEFAULT_VERSION}", "{env.VM_TRACES_VERSION}"]
        - env: VM_VMCLUSTERDEFAULT_VMSTORAGEDEFAULT_IMAGE
          default: "victoriametrics/vmstorage:v1.148.0-cluster"
          <<: *repository
          tags: ["{env.VM_VMCLUSTERDEFAULT_VMSTORAGEDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}-cluster"]
        - env: VM_VMCLUSTERDEFAULT_VMSELECTDEFAULT_IMAGE
          default: "victoriametrics/vmselect:v1.148.0-cluster"
          <<: *repository
          tags: ["{env.VM_VMCLUSTERDEFAULT_VMSELECTDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}-cluster"]
        - env: VM_VMCLUSTERDEFAULT_VMINSERTDEFAULT_IMAGE
          default: "victoriametrics/vminsert:v1.148.0-cluster"
          <<: *repository
          tags: ["{env.VM_VMCLUSTERDEFAULT_VMINSERTDEFAULT_VERSION}", "{env.VM_METRICS_VERSION}-cluster"]
        - env: VM_VLCLUSTERDEFAULT_VLSTORAGEDEFAULT_IMAGE
          default: "victoriametrics/victoria-logs:v1.52.0"
          <<: *repository
          tags: ["{env.VM_VLCLUSTERDEFAULT_VLSTORAGEDEFAULT_VERSION}", "{env.VM_LOGS_VERSION}"]
        - env: VM_VLCLUSTERDEFAULT_VLSELECTDEFAULT_IMAGE
          default: "victoriametrics/victoria-logs:v1.52.0"
          <<: *repository
          tags: ["{env.VM_VLCLUSTERDEFAULT_VLSELECTDEFAULT_VERSION}", "{env.VM_LOGS_VERSION}"]
        - env: VM_VLCLUSTERDEFAULT_VLINSERTDEFAULT_IMAGE
          default: "victoriametrics/victoria-logs:v1.52.0"
          <<: *repository
          tags: ["{env.VM_VLCLUSTERDEFAULT_VLINSERTDEFAULT_VERSION}", "{env.VM_LOGS_VERSION}"]
        - env: VM_VTCLUSTERDEFAULT_STORAGE_IMAGE
          default: "victoriametrics/victoria-traces:v0.10.0"
          <<: *repository
          tags: ["{env.VM_VTCLUSTERDEFAULT_STORAGE_VERSION}", "{env.VM_TRACES_VERSION}"]
        - env: VM_VTCLUSTERDEFAULT_SELECT_IMAGE
          default: "victoriametrics/victoria-traces:v0.10.0"
          <<: *repository
          tags: ["{env.VM_VTCLUSTERDEFAULT_SELECT_VERSION}", "{env.VM_TRACES_VERSION}"]
        - env: VM_VTCLUSTERDEFAULT_INSERT_IMAGE
          default: "victoriametrics/victoria-traces:v0.10.0"
          <<: *repository
          tags: ["{env.VM_VTCLUSTERDEFAULT_INSERT_VERSION}", "{env.VM_TRACES_VERSION}"]
        - env: VM_VMBACKUP_IMAGE
          default: "victoriametrics/vmbackupmanager:v1.148.0-enterprise"
          <<: *repository
          tags: ["{env.VM_VMBACKUP_VERSION}", "{env.VM_METRICS_VERSION}-enterprise"]
      ports:
        - {name: http, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: probe, port: 8081, arg: "--health-probe-bind-address=:{port}"}
        - {name: webhook, port: 9443, arg: "--webhook.port={port}"}
        - {name: pprof, port: 8435, arg: "--pprof-addr=:{port}"}
  # A tag is image.tag, or else componentVersion, or else clusterVersion, or else the operator's default.
  # A license adds "-enterprise" to the last three, so those tags are left unknown.
  resources:
    - match: {group: operator.victoriametrics.com, kind: VMSingle}
      images:
        - &image
          at: spec
          path: image.repository
          tagPath: image.tag
          repositoryOnly: true
          tags: ["{at.componentVersion}", "{spec.clusterVersion}"]
          unknownWith: [spec.license]
          operatorSets: VM_VMSINGLEDEFAULT_IMAGE
        - {<<: *image, at: spec.vmBackup, unknownWith: [], tags: [], operatorSets: VM_VMBACKUP_IMAGE}
        - &reloader
          path: spec.configReloaderImage
          when: [ingestOnlyMode=false]
          unless: [configReloaderImageTag]
          operatorSets: VM_CONFIG_RELOADER_IMAGE
      components:
        - name: "vmsingle-{name}"
          labels: {app.kubernetes.io/name: vmsingle, app.kubernetes.io/instance: "{name}"}
          fields: &pod
            tolerations: tolerations
            nodeSelector: nodeSelector
            affinity: affinity
            topologySpreadConstraints: topologySpreadConstraints
            priorityClassName: priorityClassName
            imagePullSecrets: imagePullSecrets
            resources: resources
            imagePullPolicy: image.pullPolicy
            replicas: replicaCount
            env: extraEnvs
            runtimeClassName: runtimeClassName
            labels: podMetadata.labels
            annotations: podMetadata.annotations
            volumes: volumes
            volumeMounts: volumeMounts
            hostNetwork: hostNetwork
            dnsPolicy: dnsPolicy
    - match: {group: operator.victoriametrics.com, kind: VMAgent}
      images:
        - {<<: *image, operatorSets: VM_VMAGENTDEFAULT_IMAGE}
        - {<<: *reloader, when: []}
      components:
        - &vmagent
          name: "vmagent-{name}"
          unless: [daemonSetMode]
          labels: {app.kubernetes.io/name: vmagent, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - {<<: *vmagent, when: [daemonSetMode], unless: [], daemon: true}
    - match: {group: operator.victoriametrics.com, kind: VMAlert}
      images:
        - {<<: *image, operatorSets: VM_VMALERTDEFAULT_IMAGE}
        - {<<: *reloader, when: []}
      components:
        - name: "vmalert-{name}"
          labels: {app.kubernetes.io/name: vmalert, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VMAuth}
      images:
        - {<<: *image, operatorSets: VM_VMAUTHDEFAULT_IMAGE}
        - {<<: *reloader, when: []}
      components:
        - name: "vmauth-{name}"
          labels: {app.kubernetes.io/name: vmauth, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VMAlertmanager}
      images:
        - {<<: *image, unknownWith: [], operatorSets: VM_VMALERTMANAGER_ALERTMANAGERDEFAULTBASEIMAGE}
        - {<<: *reloader, when: []}
      components:
        - name: "vmalertmanager-{name}"
          labels: {app.kubernetes.io/name: vmalertmanager, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VMAnomaly}
      images:
        - {<<: *image, operatorSets: VM_VMANOMALYDEFAULT_IMAGE}
      components:
        - name: "vmanomaly-{name}"
          labels: {app.kubernetes.io/name: vmanomaly, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VLSingle}
      images:
        - {<<: *image, operatorSets: VM_VLSINGLEDEFAULT_IMAGE}
      components:
        - name: "vlsingle-{name}"
          labels: {app.kubernetes.io/name: vlsingle, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VLAgent}
      images:
        - {<<: *image, operatorSets: VM_VLAGENTDEFAULT_IMAGE}
      components:
        - &vlagent
          name: "vlagent-{name}"
          unless: [k8sCollector.enabled]
          labels: {app.kubernetes.io/name: vlagent, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - {<<: *vlagent, when: [k8sCollector.enabled], unless: [], daemon: true}
    - match: {group: operator.victoriametrics.com, kind: VTSingle}
      images:
        - {<<: *image, unknownWith: [], operatorSets: VM_VTSINGLEDEFAULT_IMAGE}
      components:
        - name: "vtsingle-{name}"
          labels: {app.kubernetes.io/name: vtsingle, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VMCluster}
      images:
        - {<<: *image, at: spec.vmstorage, operatorSets: VM_VMCLUSTERDEFAULT_VMSTORAGEDEFAULT_IMAGE}
        - {<<: *image, at: spec.vmselect, operatorSets: VM_VMCLUSTERDEFAULT_VMSELECTDEFAULT_IMAGE}
        - {<<: *image, at: spec.vminsert, operatorSets: VM_VMCLUSTERDEFAULT_VMINSERTDEFAULT_IMAGE}
        - &balancer
          <<: *image
          at: spec.requestsLoadBalancer
          when: [enabled]
          path: spec.requestsLoadBalancer.spec.image.repository
          tagPath: spec.requestsLoadBalancer.spec.image.tag
          tags: ["{at.spec.componentVersion}"]
          operatorSets: VM_VMAUTHDEFAULT_IMAGE
        - {<<: *image, at: spec.vmstorage.vmBackup, unknownWith: [], tags: [], operatorSets: VM_VMBACKUP_IMAGE}
      components:
        - name: "vmstorage-{name}"
          at: spec.vmstorage
          labels: {app.kubernetes.io/name: vmstorage, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vmselect-{name}"
          at: spec.vmselect
          labels: {app.kubernetes.io/name: vmselect, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vminsert-{name}"
          at: spec.vminsert
          labels: {app.kubernetes.io/name: vminsert, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vmclusterlb-{name}"
          at: spec.requestsLoadBalancer.spec
          create: true
          when: [spec.requestsLoadBalancer.enabled]
          labels: {app.kubernetes.io/name: vmclusterlb-vmauth-balancer, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VLCluster}
      images:
        - {<<: *image, at: spec.vlstorage, operatorSets: VM_VLCLUSTERDEFAULT_VLSTORAGEDEFAULT_IMAGE}
        - {<<: *image, at: spec.vlselect, operatorSets: VM_VLCLUSTERDEFAULT_VLSELECTDEFAULT_IMAGE}
        - {<<: *image, at: spec.vlinsert, operatorSets: VM_VLCLUSTERDEFAULT_VLINSERTDEFAULT_IMAGE}
        - *balancer
      components:
        - name: "vlstorage-{name}"
          at: spec.vlstorage
          labels: {app.kubernetes.io/name: vlstorage, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vlselect-{name}"
          at: spec.vlselect
          labels: {app.kubernetes.io/name: vlselect, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vlinsert-{name}"
          at: spec.vlinsert
          labels: {app.kubernetes.io/name: vlinsert, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vlclusterlb-{name}"
          at: spec.requestsLoadBalancer.spec
          create: true
          when: [spec.requestsLoadBalancer.enabled]
          labels: {app.kubernetes.io/name: vlclusterlb-vmauth-balancer, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VTCluster}
      images:
        - {<<: *image, at: spec.storage, unknownWith: [], operatorSets: VM_VTCLUSTERDEFAULT_STORAGE_IMAGE}
        - {<<: *image, at: spec.select, unknownWith: [], operatorSets: VM_VTCLUSTERDEFAULT_SELECT_IMAGE}
        - {<<: *image, at: spec.insert, unknownWith: [], operatorSets: VM_VTCLUSTERDEFAULT_INSERT_IMAGE}
        - {<<: *balancer, unknownWith: []}
      components:
        - name: "vtstorage-{name}"
          at: spec.storage
          labels: {app.kubernetes.io/name: vtstorage, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vtselect-{name}"
          at: spec.select
          labels: {app.kubernetes.io/name: vtselect, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vtinsert-{name}"
          at: spec.insert
          labels: {app.kubernetes.io/name: vtinsert, app.kubernetes.io/instance: "{name}"}
          fields: *pod
        - name: "vtclusterlb-{name}"
          at: spec.requestsLoadBalancer.spec
          create: true
          when: [spec.requestsLoadBalancer.enabled]
          labels: {app.kubernetes.io/name: vtclusterlb-vmauth-balancer, app.kubernetes.io/instance: "{name}"}
          fields: *pod
    - match: {group: operator.victoriametrics.com, kind: VMDistributed, plural: vmdistributed}
      # The operator merges each zone with zoneCommon, so a tag that either of them chooses is left unknown.
      images:
        - &zoned
          default: victoriametrics/vmstorage
          operatorSets: VM_VMCLUSTERDEFAULT_VMSTORAGEDEFAULT_IMAGE
          unknownWith:
            - spec.license
            - zoneCommon.vmcluster.spec.clusterVersion
            - zones.*.vmcluster.spec.clusterVersion
            - zoneCommon.vmcluster.spec.*.componentVersion
            - zones.*.vmcluster.spec.*.componentVersion
            - zoneCommon.vmcluster.spec.*.image.tag
            - zones.*.vmcluster.spec.*.image.tag
            - zoneCommon.vmcluster.spec.license
            - zones.*.vmcluster.spec.license
        - {<<: *zoned, default: victoriametrics/vmselect, operatorSets: VM_VMCLUSTERDEFAULT_VMSELECTDEFAULT_IMAGE}
        - {<<: *zoned, default: victoriametrics/vminsert, operatorSets: VM_VMCLUSTERDEFAULT_VMINSERTDEFAULT_IMAGE}
        - default: victoriametrics/victoria-metrics
          operatorSets: VM_VMSINGLEDEFAULT_IMAGE
          unknownWith:
            - spec.license
            - zoneCommon.vmsingle.spec.componentVersion
            - zones.*.vmsingle.spec.componentVersion
            - zoneCommon.vmsingle.spec.image.tag
            - zones.*.vmsingle.spec.image.tag
            - zoneCommon.vmsingle.spec.license
            - zones.*.vmsingle.spec.license
        - default: victoriametrics/vmagent
          operatorSets: VM_VMAGENTDEFAULT_IMAGE
          unknownWith:
            - spec.license
            - zoneCommon.vmagent.spec.componentVersion
            - zones.*.vmagent.spec.componentVersion
            - zoneCommon.vmagent.spec.image.tag
            - zones.*.vmagent.spec.image.tag
            - zoneCommon.vmagent.spec.license
            - zones.*.vmagent.spec.license
        - &entrance
          <<: *image
          at: spec.vmauth.spec
          tags: ["{at.componentVersion}"]
          unknownWith: [spec.license, license]
          operatorSets: VM_VMAUTHDEFAULT_IMAGE
      components: [{name: "vmdistributed-{name}", hint: set this in the specs of its zones}]
    - match: {group: operator.victoriametrics.com, kind: VLDistributed, plural: vldistributed}
      images:
        - default: victoriametrics/victoria-logs
          operatorSets: VM_VLCLUSTERDEFAULT_VLSTORAGEDEFAULT_IMAGE
          unknownWith:
            - spec.license
            - zoneCommon.vlcluster.spec.clusterVersion
            - zones.*.vlcluster.spec.clusterVersion
            - zoneCommon.vlcluster.spec.*.componentVersion
            - zones.*.vlcluster.spec.*.componentVersion
            - zoneCommon.vlcluster.spec.*.image.tag
            - zones.*.vlcluster.spec.*.image.tag
            - zoneCommon.vlcluster.spec.license
            - zones.*.vlcluster.spec.license
            - zoneCommon.vlsingle.spec.componentVersion
            - zones.*.vlsingle.spec.componentVersion
            - zoneCommon.vlsingle.spec.image.tag
            - zones.*.vlsingle.spec.image.tag
            - zoneCommon.vlsingle.spec.license
            - zones.*.vlsingle.spec.license
        - default: victoriametrics/vlagent
          operatorSets: VM_VLAGENTDEFAULT_IMAGE
          unknownWith:
            - spec.license
            - zoneCommon.vlagent.spec.componentVersion
            - zones.*.vlagent.spec.componentVersion
            - zoneCommon.vlagent.spec.image.tag
            - zones.*.vlagent.spec.image.tag
            - zoneCommon.vlagent.spec.license
            - zones.*.vlagent.spec.license
        - *entrance
      components: [{name: "vldistributed-{name}", hint: set this in the specs of its zones}]
    - match: {group: operator.victoriametrics.com, kind: VLogs, plural: vlogs}
      components: [{name: "vlogs-{name}", hint: "move to a VLSingle, which has replaced this kind"}]
