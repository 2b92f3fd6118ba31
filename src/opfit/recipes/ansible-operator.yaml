apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: ansible-operator}
spec:
  source: github.com/operator-framework/ansible-operator-plugins at v1.42.3, and operator-sdk's tags back to v1.4.0
  versions: [">=1.4 <=1.42"]
  framework: true
  containers:
    # The path /readyz came with the option, in 1.4. The default metrics port differs by version, so it is left out.
    - match: {all: {env: ANSIBLE_GATHERING, probe: ":6789/readyz"}}
      ports: &ports
        - {name: health, port: 6789, arg: "--health-probe-bind-address=:{port}"}
        - {port: 8888, fixed: "older releases of operator-sdk lack --proxy-port, the option for the Ansible proxy"}
    - match:
        all:
          annotation: operators.operatorframework.io/project_layout=ansible.sdk.operatorframework.io/
          probe: ":6789/readyz"
      ports: *ports
