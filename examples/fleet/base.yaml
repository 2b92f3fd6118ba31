apiVersion: opfit.dev/v1alpha1
kind: Profile
metadata: {name: base}
spec:
  images:
    mirrors: [{to: "registry.example.com:5000"}]
  imagePullSecrets: [{name: regcred}]
