apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: dask}
spec:
  source: github.com/dask/dask-kubernetes at 2025.4.3, and its wheel 2026.3.0
  versions: [">=2025.4 <=2026.3"]
  containers:
    # The operator has no images of its own to add, because each resource holds whole pod specs.
    - match: {image: dask/dask-kubernetes-operator, container: dask-kubernetes-operator}
      # The chart has a stale appVersion, so only the image's tag tells the version.
      versionFrom: {label: null}
      ports:
        - {name: health, port: 8080, arg: "--liveness=http://0.0.0.0:{port}/healthz"}
  resources:
    - match: {group: kubernetes.dask.org, kind: DaskCluster}
      components:
        - &scheduler
          name: "{name}-scheduler"
          at: spec.scheduler
          podSpec: spec.scheduler.spec
          labels: {dask.org/cluster-name: "{name}", dask.org/component: scheduler}
          fields: &metadata {labels: metadata.labels, annotations: metadata.annotations}
        - &workers
          name: "{name}-default-worker"
          at: spec.worker
          podSpec: spec.worker.spec
          labels: {dask.org/workergroup-name: "{name}-default", dask.org/component: worker}
          fields: {<<: *metadata, replicas: replicas}
    - match: {group: kubernetes.dask.org, kind: DaskWorkerGroup}
      components:
        - <<: *workers
          name: "{name}-worker"
          labels: {dask.org/workergroup-name: "{name}", dask.org/component: worker}
    - match: {group: kubernetes.dask.org, kind: DaskJob}
      components:
        - name: "{name}-runner"
          at: spec.job
          podSpec: spec.job.spec
          labels: {dask.org/cluster-name: "{name}", dask.org/component: job-runner}
          fields: *metadata
        - {<<: *scheduler, at: spec.cluster.spec.scheduler, podSpec: spec.cluster.spec.scheduler.spec}
        - {<<: *workers, at: spec.cluster.spec.worker, podSpec: spec.cluster.spec.worker.spec}
