apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: longhorn}
spec:
  source: github.com/longhorn/longhorn and github.com/longhorn/longhorn-manager at v1.12.1
  versions: ["1.12"]
  containers:
    # The manifests spell out every image, in the manager's command and in the driver deployer's env vars.
    - match: {container: longhorn-manager, arg: --backing-image-manager-image}
      ports:
        - {port: 9500, fixed: the API's port is compiled in}
        - {port: 9502, fixed: the webhook's port is compiled in}
        - {port: 9503, fixed: the recovery backend's port is compiled in}
    # The driver deployer, and the Jobs that upgrade and uninstall, run the same image with the same account.
    - match: {image: longhornio/longhorn-manager, container: longhorn-driver-deployer}
    - match: {image: longhornio/longhorn-ui, env: LONGHORN_UI_PORT}
      ports:
        - {port: 8000, env: LONGHORN_UI_PORT}
  configMaps:
    # One set of settings places every pod that Longhorn makes.
    - match: {key: default-setting.yaml, name: longhorn-default-setting}
      components:
        # Instance managers, engine images and the CSI plugin.
        - name: longhorn-node-agents
          daemon: true
          hint: they take the first pull secret of longhorn-manager, so accept this warning if that is the right one
          fields:
            <<: &shared
              tolerations: {path: taint-toleration, spelling: joinedTaints}
              priorityClassName: priority-class
            nodeSelector: {path: system-managed-components-node-selector, spelling: joinedPairs}
        # The CSI controllers, share managers, backing image pods and recurring Jobs.
        - name: longhorn-controllers
          hint: they take the node selector of longhorn-node-agents, and the first pull secret of longhorn-manager
          fields: *shared
