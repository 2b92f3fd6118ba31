apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: kuberay}
spec:
  source: github.com/ray-project/kuberay at v1.7.0
  versions: ["1.7"]
  containers:
    # The operator ignores its args when it has a configuration file.
    - match: {all: {container: kuberay-operator, arg: --config}}
      ports:
        - {port: 8080, fixed: &in-file it is set in the operator's configuration file}
        - {name: health, port: 8082, fixed: *in-file}
    # No image is compiled in. The autoscaler, the init container and the submitter reuse the Ray container's image.
    - match: {image: kuberay/operator, container: kuberay-operator}
      ports:
        - {port: 8080, arg: "--metrics-addr=:{port}"}
        - {name: health, port: 8082, arg: "--health-probe-bind-address=:{port}"}
  resources:
    - match: {group: ray.io, kind: RayCluster}
      components:
        # The Job that cleans up Redis is a copy of the head.
        - &head
          name: "{name}-head"
          at: spec.headGroupSpec
          podSpec: template.spec
          labels: {ray.io/cluster: "{name}", ray.io/node-type: head}
          fields: &metadata {labels: template.metadata.labels, annotations: template.metadata.annotations}
        - &workers
          name: "{name}-{key}-worker"
          at: spec.workerGroupSpecs.*
          keyFrom: groupName
          podSpec: template.spec
          labels: {ray.io/cluster: "{name}", ray.io/group: "{key}"}
          fields: {<<: *metadata, replicas: replicas}
    # The clusters of the other kinds get generated names, so their labels are not known.
    - match: {group: ray.io, kind: RayService}
      components:
        - {<<: *head, at: spec.rayClusterConfig.headGroupSpec, labels: {}}
        - {<<: *workers, at: spec.rayClusterConfig.workerGroupSpecs.*, labels: {}}
    - match: {group: ray.io, kind: RayJob}
      components:
        - {<<: *head, at: spec.rayClusterSpec.headGroupSpec, labels: {}}
        - {<<: *workers, at: spec.rayClusterSpec.workerGroupSpecs.*, labels: {}}
        - &template
          name: "{name}-submitter"
          at: spec.submitterPodTemplate
          podSpec: spec.submitterPodTemplate.spec
          fields: {labels: metadata.labels, annotations: metadata.annotations}
        # A template replaces the default submitter whole, so a partial one would break the job.
        - &submitter
          name: "{name}-submitter"
          unless: [submitterPodTemplate, submissionMode=HTTPMode|InteractiveMode|SidecarMode]
          hint: give it a submitterPodTemplate, or set submissionMode to SidecarMode
    - match: {group: ray.io, kind: RayCronJob}
      components:
        - {<<: *head, at: spec.jobTemplate.rayClusterSpec.headGroupSpec, labels: {}}
        - {<<: *workers, at: spec.jobTemplate.rayClusterSpec.workerGroupSpecs.*, labels: {}}
        - {<<: *template, at: spec.jobTemplate.submitterPodTemplate, podSpec: spec.jobTemplate.submitterPodTemplate.spec}
        - {<<: *submitter, at: spec.jobTemplate}
