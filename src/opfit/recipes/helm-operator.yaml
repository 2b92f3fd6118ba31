apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: helm-operator}
spec:
  source: github.com/operator-framework/operator-sdk at v1.42.3
  versions: [">=1.4 <=1.42"]
  framework: true
  containers:
    # Only a bundle says that the image is this one. The probe shows that it is 1.4 or later.
    - match:
        all:
          annotation: operators.operatorframework.io/project_layout=helm.sdk.operatorframework.io/
          container: manager
          probe: ":8081/"
      ports:
        - {name: health, port: 8081, arg: "--health-probe-bind-address=:{port}"}
