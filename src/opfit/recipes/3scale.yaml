apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: 3scale}
spec:
  source: github.com/3scale/3scale-operator at de2fb005, and the release tags back to v0.6.0 for older components
  # The operator's own numbers, then those of the 3scale releases that they install. Either may be given.
  versions: [">=0.6 <=0.13", ">=2.9 <=2.16"]
  watchedByDefault: true
  setsResources: true
  containers:
    - match: {image: 3scale-operator, env: RELATED_IMAGE_ZYNC}
      versionFrom: {label: rht.comp_ver}
      # Every release lists these in its manifests. The defaults are those of the newest.
      images:
        - {env: RELATED_IMAGE_APICAST, default: "quay.io/3scale/apicast:latest"}
        - {env: RELATED_IMAGE_BACKEND, default: "quay.io/3scale/apisonator:latest"}
        - {env: RELATED_IMAGE_SYSTEM, default: "quay.io/3scale/porta:latest"}
        - {env: RELATED_IMAGE_ZYNC, default: "quay.io/3scale/zync:latest"}
        - {env: RELATED_IMAGE_SYSTEM_MEMCACHED, default: "mirror.gcr.io/library/memcached:1.5"}
        - {env: RELATED_IMAGE_ZYNC_POSTGRESQL, default: quay.io/sclorg/postgresql-15-c8s}
        - {env: RELATED_IMAGE_OC_CLI, default: "quay.io/openshift/origin-cli:4.7"}
        - {env: RELATED_IMAGE_SYSTEM_SEARCHD, default: "quay.io/3scale/searchd:latest", versions: &searchd [">=0.11 <2", ">=2.14"]}
      ports:
        - {name: metrics, port: 8080, arg: "--metrics-addr=:{port}"}
  resources:
    - match: {group: apps.3scale.net, kind: APIManager}
      components:
        - name: apicast-production
          at: spec.apicast.productionSpec
          create: true
          labels: {deployment: apicast-production}
          fields: &scaled
            <<: &section
              <<: &placed
                affinity: affinity
                tolerations: tolerations
                topologySpreadConstraints: topologySpreadConstraints
                priorityClassName: priorityClassName
                imagePullSecrets: spec.imagePullSecrets
                labels: labels
                annotations: annotations
              resources: resources
            replicas: replicas
        - name: apicast-staging
          at: spec.apicast.stagingSpec
          create: true
          labels: {deployment: apicast-staging}
          fields: *scaled
        - name: backend-listener
          at: spec.backend.listenerSpec
          create: true
          labels: {deployment: backend-listener}
          fields: *scaled
        - name: backend-worker
          at: spec.backend.workerSpec
          create: true
          labels: {deployment: backend-worker}
          fields: *scaled
        - name: backend-cron
          at: spec.backend.cronSpec
          create: true
          labels: {deployment: backend-cron}
          fields: *scaled
        - name: system-app
          at: spec.system.appSpec
          create: true
          labels: {deployment: system-app}
          fields: {<<: *placed, replicas: replicas}
        - name: system-sidekiq
          at: spec.system.sidekiqSpec
          create: true
          labels: {deployment: system-sidekiq}
          fields: *scaled
        - name: system-searchd
          at: spec.system.searchdSpec
          create: true
          versions: *searchd
          labels: {deployment: system-searchd}
          fields: *section
        - name: system-memcache
          at: spec.system
          create: true
          labels: {deployment: system-memcache}
          fields:
            affinity: memcachedAffinity
            tolerations: memcachedTolerations
            topologySpreadConstraints: memcachedTopologySpreadConstraints
            priorityClassName: memcachedPriorityClassName
            resources: memcachedResources
            labels: memcachedLabels
            annotations: memcachedAnnotations
            imagePullSecrets: spec.imagePullSecrets
        - name: zync
          at: spec.zync.appSpec
          create: true
          labels: {deployment: zync}
          fields: *scaled
        - name: zync-que
          at: spec.zync.queSpec
          create: true
          labels: {deployment: zync-que}
          fields: *scaled
        - name: zync-database
          at: spec.zync
          create: true
          unless: [spec.externalComponents.zync.database, spec.highAvailability.externalZyncDatabaseEnabled]
          labels: {deployment: zync-database}
          fields:
            affinity: databaseAffinity
            tolerations: databaseTolerations
            topologySpreadConstraints: databaseTopologySpreadConstraints
            priorityClassName: databasePriorityClassName
            resources: databaseResources
            labels: databaseLabels
            annotations: databaseAnnotations
            imagePullSecrets: spec.imagePullSecrets

        # Jobs have no fields of their own. They get pull secrets from the ServiceAccount amp.
        - {name: system-app-pre, labels: {job-name: system-app-pre}, fields: &job {imagePullSecrets: imagePullSecrets}}
        - {name: system-app-post, labels: {job-name: system-app-post}, fields: *job}
        - name: system-searchd-manticore-reindex
          labels: {job-name: system-searchd-manticore-reindex}
          fields: *job

        # Older releases only. The CRD still has their fields.
        - name: backend-redis
          at: spec.backend
          create: true
          versions: &databases ["<0.13", ">=2 <2.16"]
          unless: [spec.externalComponents.backend.redis]
          labels: {threescale_component: backend, threescale_component_element: redis}
          fields: &redis
            affinity: redisAffinity
            tolerations: redisTolerations
            topologySpreadConstraints: redisTopologySpreadConstraints
            priorityClassName: redisPriorityClassName
            resources: redisResources
            labels: redisLabels
            annotations: redisAnnotations
            imagePullSecrets: spec.imagePullSecrets
        - name: system-redis
          at: spec.system
          create: true
          versions: *databases
          unless: [spec.externalComponents.system.redis]
          labels: {threescale_component: system, threescale_component_element: redis}
          fields: *redis
        - name: system-sphinx
          at: spec.system.sphinxSpec
          create: true
          versions: ["<0.11", ">=2 <2.14"]
          labels: {deploymentConfig: system-sphinx}
          fields:
            affinity: affinity
            tolerations: tolerations
            topologySpreadConstraints: topologySpreadConstraints
            priorityClassName: priorityClassName
            resources: resources
            imagePullSecrets: spec.imagePullSecrets
        # These two sections choose the database, so neither is created.
        - name: system-mysql
          at: spec.system.database.mysql
          versions: *databases
          labels: &mysql {threescale_component: system, threescale_component_element: mysql}
          fields: *section
        - name: system-postgresql
          at: spec.system.database.postgresql
          versions: *databases
          labels: {threescale_component: system, threescale_component_element: postgresql}
          fields: *section
        - name: system-mysql
          create: true
          versions: *databases
          unless: [spec.system.database.mysql, spec.system.database.postgresql, spec.externalComponents.system.database]
          labels: *mysql
          fields: *job
          hint: "if MySQL is its database, add `system: {database: {mysql: {}}}` to the spec"
    - match: {group: apps.3scale.net, kind: APIManagerBackup}
      components: [{name: "{name}-backup"}]
    - match: {group: apps.3scale.net, kind: APIManagerRestore}
      components: [{name: "{name}-restore"}]
