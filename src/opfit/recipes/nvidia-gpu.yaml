apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: nvidia-gpu}
spec:
  source: github.com/NVIDIA/gpu-operator at v26.7.0
  versions: ["26.7"]
  containers:
    # AMD's operator is also called gpu-operator, so the name alone is not evidence.
    - match: {all: {container: gpu-operator, env: DRIVER_MANAGER_IMAGE}}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: health, port: 8081, arg: "--health-probe-bind-address=:{port}"}
    # The chart's Jobs run the same image with the same account, and listen on nothing.
    - match: {image: nvidia/gpu-operator}
  resources:
    - match: {group: nvidia.com, kind: ClusterPolicy}
      # Nothing is compiled in. An image is three fields, or a whole name in "image" alone, or else the operator's env var.
      images:
        - &image {at: spec.validator, prefixPath: repository, path: image, tagPath: version}
        # The operator adds the OS of the GPU nodes to the tag, as in -ubuntu24.04.
        - &os
          <<: *image
          tagSuffix: "-*"
          at: spec.driver
          unless: [enabled=false, useNvidiaDriverCRD]
        - {<<: *image, at: spec.toolkit, unless: [enabled=false]}
        - {<<: *image, at: spec.devicePlugin, unless: [enabled=false]}
        - {<<: *image, at: spec.dcgm, unless: [enabled=false]}
        - {<<: *image, at: spec.dcgmExporter, unless: [enabled=false]}
        - {<<: *image, at: spec.gfd, unless: [enabled=false]}
        - {<<: *image, at: spec.migManager, unless: [enabled=false]}
        - {<<: *image, at: spec.nodeStatusExporter, when: [enabled]}
        - {<<: *os, at: spec.vgpuManager, when: [enabled, spec.sandboxWorkloads.enabled], unless: []}
        - {<<: *image, at: spec.vgpuDeviceManager, when: [enabled, spec.sandboxWorkloads.enabled]}
        - {<<: *image, at: spec.vfioManager, when: [enabled, spec.sandboxWorkloads.enabled]}
        - <<: *image
          at: spec.sandboxDevicePlugin
          when: [enabled, spec.sandboxWorkloads.enabled]
          unless: [spec.sandboxWorkloads.mode=kata]
        - <<: *image
          at: spec.kataSandboxDevicePlugin
          when: [enabled, spec.sandboxWorkloads.enabled, spec.sandboxWorkloads.mode=kata]
        - <<: *image
          at: spec.ccManager
          when: [enabled, spec.sandboxWorkloads.enabled, spec.sandboxWorkloads.mode=kata]
        - {<<: *image, at: spec.driver.manager, unless: [spec.driver.enabled=false, spec.driver.useNvidiaDriverCRD]}
        - <<: *image
          at: spec.vgpuManager.driverManager
          when: [spec.vgpuManager.enabled, spec.sandboxWorkloads.enabled]
        - <<: *image
          at: spec.vfioManager.driverManager
          when: [spec.vfioManager.enabled, spec.sandboxWorkloads.enabled]
        - {<<: *os, at: spec.gds, when: [enabled], unless: []}
        - {<<: *os, at: spec.gdrcopy, when: [enabled], unless: []}
      # Every part is a node agent, and one list of tolerations serves them all.
      components:
        - name: nvidia-operator-validator
          daemon: true
          labels: {app: nvidia-operator-validator}
          hint: &hint the operator picks the nodes itself, by their nvidia.com/gpu.deploy labels
          fields:
            <<: &shared
              tolerations:
                path: daemonsets.tolerations
                defaults: [{value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}]
              priorityClassName: daemonsets.priorityClassName
              labels: daemonsets.labels
              annotations: daemonsets.annotations
            imagePullSecrets: {path: validator.imagePullSecrets, spelling: names}
            imagePullPolicy: validator.imagePullPolicy
            resources: validator.resources
            env: validator.env
        - name: nvidia-driver-daemonset
          unless: [spec.driver.enabled=false, spec.driver.useNvidiaDriverCRD]
          daemon: true
          labels: {app: nvidia-driver-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: driver.imagePullSecrets, spelling: names}
            imagePullPolicy: driver.imagePullPolicy
            resources: driver.resources
            env: driver.env
        - name: nvidia-container-toolkit-daemonset
          unless: [spec.toolkit.enabled=false]
          daemon: true
          labels: {app: nvidia-container-toolkit-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: toolkit.imagePullSecrets, spelling: names}
            imagePullPolicy: toolkit.imagePullPolicy
            resources: toolkit.resources
            env: toolkit.env
        - name: nvidia-device-plugin-daemonset
          unless: [spec.devicePlugin.enabled=false]
          daemon: true
          labels: {app: nvidia-device-plugin-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: devicePlugin.imagePullSecrets, spelling: names}
            imagePullPolicy: devicePlugin.imagePullPolicy
            resources: devicePlugin.resources
            env: devicePlugin.env
        - name: nvidia-device-plugin-mps-control-daemon
          unless: [spec.devicePlugin.enabled=false]
          daemon: true
          labels: {app: nvidia-device-plugin-mps-control-daemon}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: devicePlugin.imagePullSecrets, spelling: names}
            imagePullPolicy: devicePlugin.imagePullPolicy
            resources: devicePlugin.resources
        - name: nvidia-dcgm
          unless: [spec.dcgm.enabled=false]
          daemon: true
          labels: {app: nvidia-dcgm}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: dcgm.imagePullSecrets, spelling: names}
            imagePullPolicy: dcgm.imagePullPolicy
            resources: dcgm.resources
            env: dcgm.env
        - name: nvidia-dcgm-exporter
          unless: [spec.dcgmExporter.enabled=false]
          daemon: true
          labels: {app: nvidia-dcgm-exporter}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: dcgmExporter.imagePullSecrets, spelling: names}
            imagePullPolicy: dcgmExporter.imagePullPolicy
            resources: dcgmExporter.resources
            env: dcgmExporter.env
        - name: gpu-feature-discovery
          unless: [spec.gfd.enabled=false]
          daemon: true
          labels: {app: gpu-feature-discovery}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: gfd.imagePullSecrets, spelling: names}
            imagePullPolicy: gfd.imagePullPolicy
            resources: gfd.resources
            env: gfd.env
        - name: nvidia-mig-manager
          unless: [spec.migManager.enabled=false]
          daemon: true
          labels: {app: nvidia-mig-manager}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: migManager.imagePullSecrets, spelling: names}
            imagePullPolicy: migManager.imagePullPolicy
            resources: migManager.resources
            env: migManager.env
        - name: nvidia-node-status-exporter
          when: [spec.nodeStatusExporter.enabled]
          daemon: true
          labels: {app: nvidia-node-status-exporter}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: nodeStatusExporter.imagePullSecrets, spelling: names}
            imagePullPolicy: nodeStatusExporter.imagePullPolicy
            resources: nodeStatusExporter.resources
            env: nodeStatusExporter.env
        - name: nvidia-vgpu-manager-daemonset
          when: [spec.vgpuManager.enabled, spec.sandboxWorkloads.enabled]
          daemon: true
          labels: {app: nvidia-vgpu-manager-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: vgpuManager.imagePullSecrets, spelling: names}
            imagePullPolicy: vgpuManager.imagePullPolicy
            resources: vgpuManager.resources
            env: vgpuManager.env
        - name: nvidia-vgpu-device-manager
          when: [spec.vgpuDeviceManager.enabled, spec.sandboxWorkloads.enabled]
          daemon: true
          labels: {app: nvidia-vgpu-device-manager}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: vgpuDeviceManager.imagePullSecrets, spelling: names}
            imagePullPolicy: vgpuDeviceManager.imagePullPolicy
            resources: vgpuDeviceManager.resources
            env: vgpuDeviceManager.env
        - name: nvidia-vfio-manager
          when: [spec.vfioManager.enabled, spec.sandboxWorkloads.enabled]
          daemon: true
          labels: {app: nvidia-vfio-manager}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: vfioManager.imagePullSecrets, spelling: names}
            imagePullPolicy: vfioManager.imagePullPolicy
            resources: vfioManager.resources
            env: vfioManager.env
        - name: nvidia-sandbox-device-plugin-daemonset
          when: [spec.sandboxDevicePlugin.enabled, spec.sandboxWorkloads.enabled]
          unless: [spec.sandboxWorkloads.mode=kata]
          daemon: true
          labels: {app: nvidia-sandbox-device-plugin-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: sandboxDevicePlugin.imagePullSecrets, spelling: names}
            imagePullPolicy: sandboxDevicePlugin.imagePullPolicy
            resources: sandboxDevicePlugin.resources
            env: sandboxDevicePlugin.env
        - name: nvidia-kata-sandbox-device-plugin-daemonset
          when: [spec.kataSandboxDevicePlugin.enabled, spec.sandboxWorkloads.enabled, spec.sandboxWorkloads.mode=kata]
          daemon: true
          labels: {app: nvidia-kata-sandbox-device-plugin-daemonset}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: kataSandboxDevicePlugin.imagePullSecrets, spelling: names}
            imagePullPolicy: kataSandboxDevicePlugin.imagePullPolicy
            resources: kataSandboxDevicePlugin.resources
            env: kataSandboxDevicePlugin.env
        - name: nvidia-cc-manager
          when: [spec.ccManager.enabled, spec.sandboxWorkloads.enabled, spec.sandboxWorkloads.mode=kata]
          daemon: true
          labels: {app: nvidia-cc-manager}
          hint: *hint
          fields:
            <<: *shared
            imagePullSecrets: {path: ccManager.imagePullSecrets, spelling: names}
            imagePullPolicy: ccManager.imagePullPolicy
            resources: ccManager.resources
            env: ccManager.env
    - match: {group: nvidia.com, kind: NVIDIADriver}
      images:
        - {<<: *os, at: spec, unless: []}
        - {<<: *image, at: spec.manager}
        - {<<: *os, at: spec.gds, when: [enabled], unless: []}
        - {<<: *os, at: spec.gdrcopy, when: [enabled], unless: []}
      components:
        # Its nodeSelector says which nodes get this driver, so no profile should change it.
        - name: "nvidia-driver-{name}"
          daemon: true
          fields:
            tolerations: tolerations
            priorityClassName: priorityClassName
            imagePullSecrets: {path: imagePullSecrets, spelling: names}
            imagePullPolicy: imagePullPolicy
            resources: resources
            env: env
            labels: labels
            annotations: annotations
    - match: {group: nvidia.com, kind: GPUCluster}
      images:
        - {<<: *image, at: spec.draDriver}
        - {<<: *image, at: spec.dcgm, unless: [enabled=false]}
        - {<<: *image, at: spec.dcgmExporter, unless: [enabled=false]}
      components:
        - {name: nvidia-dra-driver, daemon: true, hint: set this in spec.daemonsets and spec.draDriver}
