apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: calico}
spec:
  source: github.com/tigera/operator at v1.42.3, which github.com/projectcalico/calico ships at v3.32.1
  versions: ["1.42"]
  containers:
    - match: {image: tigera/operator, env: TIGERA_OPERATOR_INIT_IMAGE_VERSION}
      versionFrom: {env: TIGERA_OPERATOR_INIT_IMAGE_VERSION}
  resources:
    - match: {group: operator.tigera.io, kind: Installation}
      # No field holds a whole image. One registry serves every kind, and each patch release has its own tags.
      prefixes:
        - path: spec.registry
          default: quay.io/
          meansDefault: UseDefault
          unknownWith: [spec.imagePath, spec.imagePrefix, spec.fipsMode=Enabled, "spec.variant=*Enterprise"]
      images:
        - &image {default: "quay.io/calico/node:v3.32.1", operatorSets: spec.registry, versions: ["1.42.3", "1.42.4"]}
        - {<<: *image, default: "quay.io/calico/cni:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/typha:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/kube-controllers:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/pod2daemon-flexvol:v3.32.1", unless: [spec.flexVolumePath=None]}
        - {<<: *image, default: "quay.io/calico/csi:v3.32.1", unless: [spec.kubeletVolumePluginPath=None]}
        - {<<: *image, default: "quay.io/calico/node-driver-registrar:v3.32.1", unless: [spec.kubeletVolumePluginPath=None]}
        - {<<: *image, default: "quay.io/calico/key-cert-provisioner:v3.32.1", when: [spec.certificateManagement]}
        - {<<: *image, default: "quay.io/calico/node-windows:v3.32.1", when: [spec.calicoNetwork.windowsDataplane=HNS]}
        - {<<: *image, default: "quay.io/calico/cni-windows:v3.32.1", when: [spec.calicoNetwork.windowsDataplane=HNS]}
      components:
        # A list of tolerations replaces the built-in one, which tolerates every taint, so that is carried over.
        - name: calico-node
          daemon: true
          labels: {k8s-app: calico-node}
          fields:
            tolerations:
              path: calicoNodeDaemonSet.spec.template.spec.tolerations
              defaults: &all
                - value:
                    - {key: CriticalAddonsOnly, operator: Exists}
                    - {effect: NoSchedule, operator: Exists}
                    - {effect: NoExecute, operator: Exists}
            nodeSelector: calicoNodeDaemonSet.spec.template.spec.nodeSelector
            affinity: calicoNodeDaemonSet.spec.template.spec.affinity
            imagePullSecrets: imagePullSecrets
        - name: csi-node-driver
          daemon: true
          unless: [kubeletVolumePluginPath=None]
          labels: {k8s-app: csi-node-driver}
          fields:
            tolerations:
              path: csiNodeDriverDaemonSet.spec.template.spec.tolerations
              defaults: *all
            nodeSelector: csiNodeDriverDaemonSet.spec.template.spec.nodeSelector
            affinity: csiNodeDriverDaemonSet.spec.template.spec.affinity
            imagePullSecrets: imagePullSecrets
        - name: calico-node-windows
          daemon: true
          when: [calicoNetwork.windowsDataplane=HNS]
          labels: {k8s-app: calico-node-windows}
          fields:
            tolerations:
              path: calicoNodeWindowsDaemonSet.spec.template.spec.tolerations
              defaults: *all
            nodeSelector: calicoNodeWindowsDaemonSet.spec.template.spec.nodeSelector
            affinity: calicoNodeWindowsDaemonSet.spec.template.spec.affinity
            imagePullSecrets: imagePullSecrets
        # Typha stops tolerating every taint once controlPlaneTolerations is set, so it needs a list of its own.
        - name: calico-typha
          labels: {k8s-app: calico-typha}
          fields:
            tolerations:
              path: typhaDeployment.spec.template.spec.tolerations
              fallback: controlPlaneTolerations
              defaults: *all
            nodeSelector: typhaDeployment.spec.template.spec.nodeSelector
            affinity: typhaDeployment.spec.template.spec.affinity
            topologySpreadConstraints: typhaDeployment.spec.template.spec.topologySpreadConstraints
            imagePullSecrets: imagePullSecrets
        # The controlPlane fields also place the API server, Goldmane and Whisker, and add to their built-in tolerations.
        - name: calico-kube-controllers
          labels: {k8s-app: calico-kube-controllers}
          fields:
            tolerations: controlPlaneTolerations
            nodeSelector: controlPlaneNodeSelector
            affinity: calicoKubeControllersDeployment.spec.template.spec.affinity
            imagePullSecrets: imagePullSecrets
        - name: calico-kube-controllers
          at: spec.calicoKubeControllersDeployment.spec.template.spec
          overrides: true
          fields: {tolerations: tolerations, nodeSelector: nodeSelector}
    - match: {group: operator.tigera.io, kind: ImageSet}
      images:
        # These names are keys. The operator refuses a set with any that it does not know, so they have to stay.
        - {path: spec.images.*.image, unless: [images]}
        - {at: spec.images.*, default: "quay.io/{at.image}", tags: ["{at.digest}"], operatorSets: spec.registry}
    - match: {group: operator.tigera.io, kind: APIServer}
      images:
        - {<<: *image, default: "quay.io/calico/apiserver:v3.32.1"}
        # This runs in its place where the cluster has Calico's v3 CRDs.
        - {<<: *image, default: "quay.io/calico/webhooks:v3.32.1"}
      components:
        - name: calico-apiserver
          overrides: true
          labels: {k8s-app: calico-apiserver}
          hint: &inherits it takes pull secrets and its default placement from the Installation
          fields:
            tolerations:
              path: apiServerDeployment.spec.template.spec.tolerations
              defaults:
                - value:
                    - &master {key: node-role.kubernetes.io/master, effect: NoSchedule}
                    - &control {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
            nodeSelector: apiServerDeployment.spec.template.spec.nodeSelector
            affinity: apiServerDeployment.spec.template.spec.affinity
            topologySpreadConstraints: apiServerDeployment.spec.template.spec.topologySpreadConstraints
            priorityClassName: apiServerDeployment.spec.template.spec.priorityClassName
    - match: {group: operator.tigera.io, kind: Goldmane}
      images:
        - {<<: *image, default: "quay.io/calico/goldmane:v3.32.1"}
      components:
        - name: goldmane
          overrides: true
          labels: {k8s-app: goldmane}
          hint: *inherits
          fields:
            tolerations:
              path: goldmaneDeployment.spec.template.spec.tolerations
              defaults: &critical [{value: [*master, *control, {key: CriticalAddonsOnly, operator: Exists}]}]
            nodeSelector: goldmaneDeployment.spec.template.spec.nodeSelector
            affinity: goldmaneDeployment.spec.template.spec.affinity
            topologySpreadConstraints: goldmaneDeployment.spec.template.spec.topologySpreadConstraints
            priorityClassName: goldmaneDeployment.spec.template.spec.priorityClassName
    - match: {group: operator.tigera.io, kind: Whisker}
      images:
        - {<<: *image, default: "quay.io/calico/whisker:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/whisker-backend:v3.32.1"}
      components:
        - name: whisker
          overrides: true
          labels: {k8s-app: whisker}
          hint: *inherits
          fields:
            tolerations:
              path: whiskerDeployment.spec.template.spec.tolerations
              defaults: *critical
            nodeSelector: whiskerDeployment.spec.template.spec.nodeSelector
            affinity: whiskerDeployment.spec.template.spec.affinity
            topologySpreadConstraints: whiskerDeployment.spec.template.spec.topologySpreadConstraints
            priorityClassName: whiskerDeployment.spec.template.spec.priorityClassName
    - match: {group: operator.tigera.io, kind: GatewayAPI}
      images:
        - {<<: *image, default: "quay.io/calico/envoy-gateway:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/envoy-proxy:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/envoy-ratelimit:v3.32.1"}
      components: [{name: envoy-gateway, hint: set this in the resource's own deployment overrides}]
    - match: {group: operator.tigera.io, kind: Istio}
      images:
        - {<<: *image, default: "quay.io/calico/istio-pilot:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/istio-install-cni:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/istio-ztunnel:v3.32.1"}
        - {<<: *image, default: "quay.io/calico/istio-proxyv2:v3.32.1"}
      components: [{name: calico-istio, hint: set this in the resource's own deployment overrides}]
    - match: {group: operator.tigera.io, kind: ManagementClusterConnection}
      images:
        - {<<: *image, default: "quay.io/calico/guardian:v3.32.1"}
      components: [{name: guardian, hint: set this in the resource's own deployment overrides}]
