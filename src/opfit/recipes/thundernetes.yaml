apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: thundernetes}
spec:
  source: github.com/PlayFab/thundernetes at d243a554, after v0.6.0
  versions: ["0.6"]
  watchedByDefault: true
  containers:
    - match: {image: thundernetes-operator, env: THUNDERNETES_INIT_CONTAINER_IMAGE, workload: thundernetes-controller-manager}
      images:
        - {env: THUNDERNETES_INIT_CONTAINER_IMAGE, default: "ghcr.io/playfab/thundernetes-initcontainer:{version}"}
        - {env: THUNDERNETES_INIT_CONTAINER_IMAGE_WIN, default: "ghcr.io/playfab/thundernetes-initcontainer-win:{version}"}
      ports:
        - {name: allocation, port: 5000, env: ALLOC_API_SVC_PORT}
        - {name: metrics, port: 8080, arg: "--metrics-bind-address=:{port}"}
        - {name: health, port: 8081, arg: "--health-probe-bind-address=:{port}"}
        - {port: 9443, fixed: the operator has no option for its webhook's port}
    - match: {image: thundernetes-nodeagent, workload: thundernetes-nodeagent}
      ports: &agent
        - {port: 56001, fixed: the operator tells every game server to call the node agent on this port}
    - match: {image: thundernetes-nodeagent-win, workload: thundernetes-nodeagent-win}
      ports: *agent
  resources:
    - match: {group: mps.playfab.com, kind: GameServerBuild}
      components:
        - name: "{name}"
          at: spec.template.spec
          labels: {BuildName: "{name}"}
          podSpec: .
