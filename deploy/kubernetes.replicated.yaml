# A fleet that survives the loss of any one of three or more nodes, for plans with `files: carried`.
# Needs the secrets `agenttrace` and `agenttrace-s3`, and the config map `agenttrace-server`.
# See docs/deployment.md.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: database}
    spec:
      replicas: 3
      serviceName: servers
      podManagementPolicy: Parallel  # none is ready before the others have started
      selector: {matchLabels: &database {app: agenttrace, role: database}}
      template:
        metadata: {labels: *database}
        spec: &server-pod
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
          # A sentinel that waits 2 s for a name does no failover for 30 s.
          dnsConfig: &quick-dns {options: [{name: timeout, value: "1"}]}
          volumes: [{name: scripts, configMap: {name: agenttrace-server}}]
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *database}}
          containers:
            - &server
              name: server
              image: falkordb/falkordb-server:v4.22.1
              command: [sh, /scripts/server.sh, start]
              env:
                - name: REDISCLI_AUTH
                  valueFrom: &database-password
                    secretKeyRef: {name: agenttrace, key: DATABASE_PASSWORD}
                - name: BROKER_PASSWORD
                  valueFrom: &broker-password
                    secretKeyRef: {name: agenttrace, key: BROKER_PASSWORD}
              volumeMounts:
                - &scripts {name: scripts, mountPath: /scripts}
                - {name: graph, mountPath: /var/lib/falkordb/data}
              resources: {requests: {cpu: "1", memory: 2Gi}}
              securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              # A replica is ready once it is in step, so updates and evictions wait for that.
              readinessProbe:
                exec: {command: [sh, /scripts/server.sh, check]}
                periodSeconds: 5
                timeoutSeconds: 5
      volumeClaimTemplates:
        - metadata: {name: graph}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: broker}
    spec:
      replicas: 2
      serviceName: servers
      podManagementPolicy: Parallel
      selector: {matchLabels: &broker {app: agenttrace, role: broker}}
      template:
        metadata: {labels: *broker}
        spec:
          <<: *server-pod
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *broker}}
          containers:
            - <<: *server
              image: redis:8.2.2
              volumeMounts: [*scripts]
              resources: {requests: {cpu: 100m, memory: 128Mi}}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: sentinel}
    spec:
      replicas: 3
      serviceName: servers
      podManagementPolicy: Parallel
      selector: {matchLabels: &sentinel {app: agenttrace, role: sentinel}}
      template:
        metadata: {labels: *sentinel}
        spec:
          <<: *server-pod
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *sentinel}}
          containers:
            - <<: *server
              image: redis:8.2.2
              volumeMounts: [*scripts, {name: sentinel, mountPath: /data}]
              resources: {requests: {cpu: 100m, memory: 64Mi}}
      volumeClaimTemplates:
        - metadata: {name: sentinel}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}

  # A StatefulSet must name one. Nothing is reached through it.
  - apiVersion: v1
    kind: Service
    metadata: {name: servers}
    spec: {clusterIP: None}

  # A lost pod's own name stops resolving, which stalls the sentinels, and it returns at another
  # address. So each server has a Service, whose name and address stay.
  - &service
    apiVersion: v1
    kind: Service
    metadata: {name: database-0}
    spec: &redis-port
      selector: {statefulset.kubernetes.io/pod-name: database-0}
      ports: [{port: 6379}]
      publishNotReadyAddresses: true  # they need each other to become ready
  - <<: *service
    metadata: {name: database-1}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: database-1}}
  - <<: *service
    metadata: {name: database-2}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: database-2}}
  - <<: *service
    metadata: {name: broker-0}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: broker-0}}
  - <<: *service
    metadata: {name: broker-1}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: broker-1}}
  - <<: *service
    metadata: {name: sentinel-0}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: sentinel-0}, ports: [{port: 26379}]}
  - <<: *service
    metadata: {name: sentinel-1}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: sentinel-1}, ports: [{port: 26379}]}
  - <<: *service
    metadata: {name: sentinel-2}
    spec: {<<: *redis-port, selector: {statefulset.kubernetes.io/pod-name: sentinel-2}, ports: [{port: 26379}]}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coordinator}
    spec:
      replicas: 2
      selector: {matchLabels: &coordinator {app: agenttrace, role: coordinator}}
      template:
        metadata: {labels: *coordinator}
        spec: &pod
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true}
          terminationGracePeriodSeconds: 300  # for running tasks to finish
          dnsConfig: *quick-dns
          topologySpreadConstraints:
            - &spread
              topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: DoNotSchedule
              nodeTaintsPolicy: Honor  # else a lost node counts as one with room
              matchLabelKeys: [pod-template-hash]  # else an update can leave both on one node
              labelSelector: {matchLabels: *coordinator}
          containers:
            - &container
              name: agenttrace
              image: agenttrace:0.2.0
              args: [coordinator]
              envFrom: [{secretRef: {name: agenttrace-s3}}]
              env:
                # Named, so that no pod starts without it and keeps blobs to itself.
                - &blobs
                  name: AGENTTRACE_BLOBS
                  valueFrom: {secretKeyRef: {name: agenttrace-s3, key: AGENTTRACE_BLOBS}}
                # Tasks inherit no variable whose name begins like these.
                - &graph-password {name: AGENTTRACE_GRAPH_URL_PASSWORD, valueFrom: *database-password}
                - &queue-password {name: AGENTTRACE_BROKER_URL_PASSWORD, valueFrom: *broker-password}
                - &graph-url
                  name: AGENTTRACE_GRAPH_URL
                  value: redis+sentinel://:$(AGENTTRACE_GRAPH_URL_PASSWORD)@sentinel-0,sentinel-1,sentinel-2/database
                - &queue-url
                  name: AGENTTRACE_BROKER_URL
                  value: redis+sentinel://:$(AGENTTRACE_BROKER_URL_PASSWORD)@sentinel-0,sentinel-1,sentinel-2/broker?sentinel_password=$(AGENTTRACE_GRAPH_URL_PASSWORD)
              resources: {requests: {cpu: 250m, memory: 512Mi}}
              securityContext: *unprivileged
              readinessProbe:
                # Each heartbeat that reaches the database touches the file.
                exec: {command: [sh, -c, find /tmp/ready -mmin -0.5 | grep -q .]}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api}
    spec:
      replicas: 2
      selector: {matchLabels: &api {app: agenttrace, role: api}}
      template:
        metadata:
          labels: *api
          annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8765"}
        spec:
          <<: *pod
          topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: *api}}]
          containers:
            - <<: *container
              args: [api, --host, 0.0.0.0]
              env:
                - *blobs
                - *graph-password
                - *queue-password
                - *graph-url
                - *queue-url
                - name: AGENTTRACE_TOKEN
                  valueFrom: {secretKeyRef: {name: agenttrace, key: AGENTTRACE_TOKEN}}
              readinessProbe: {httpGet: {path: "/readyz?pools=false", port: 8765}}
              livenessProbe: {httpGet: {path: /healthz, port: 8765}, failureThreshold: 12}

  - apiVersion: v1
    kind: Service
    metadata: {name: api}
    spec: {selector: {app: agenttrace, role: api}, ports: [{port: 8765}]}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: executor}
    spec:
      selector: {matchLabels: &executor {app: agenttrace, role: executor}}
      template:
        metadata: {labels: *executor}
        spec:
          <<: *pod
          topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: *executor}}]
          containers:
            - <<: *container
              args: [worker, executor, --slots, "4"]

  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: executor}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: executor}
      minReplicas: 2
      maxReplicas: 20
      metrics:
        - type: External
          external:
            metric:
              name: agenttrace_backlog_tasks
              selector: {matchLabels: {role: executor, pool: default}}
            target: {type: AverageValue, averageValue: "8"}
        - type: External
          external:
            metric:
              name: agenttrace_busy_slots
              selector: {matchLabels: {role: executor, pool: default}}
            target: {type: AverageValue, averageValue: "4"}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: verifier}
    spec:
      selector: {matchLabels: &verifier {app: agenttrace, role: verifier}}
      template:
        metadata: {labels: *verifier}
        spec:
          <<: *pod
          topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: *verifier}}]
          containers:
            - <<: *container
              args: [worker, verifier, --slots, "2"]

  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: verifier}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: verifier}
      minReplicas: 2
      maxReplicas: 10
      metrics:
        - type: External
          external:
            metric:
              name: agenttrace_backlog_tasks
              selector: {matchLabels: {role: verifier, pool: default}}
            target: {type: AverageValue, averageValue: "4"}
        - type: External
          external:
            metric:
              name: agenttrace_busy_slots
              selector: {matchLabels: {role: verifier, pool: default}}
            target: {type: AverageValue, averageValue: "2"}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: recovery}
    spec:
      selector: {matchLabels: &recovery {app: agenttrace, role: recovery}}
      template:
        metadata: {labels: *recovery}
        spec:
          <<: *pod
          topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: *recovery}}]
          containers:
            - <<: *container
              args: [worker, recovery, --slots, "1"]

  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: recovery}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: recovery}
      minReplicas: 2
      maxReplicas: 4
      metrics:
        - type: External
          external:
            metric:
              name: agenttrace_backlog_tasks
              selector: {matchLabels: {role: recovery, pool: default}}
            target: {type: AverageValue, averageValue: "2"}
        - type: External
          external:
            metric:
              name: agenttrace_busy_slots
              selector: {matchLabels: {role: recovery, pool: default}}
            target: {type: AverageValue, averageValue: "1"}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: flower}
    spec:
      selector: {matchLabels: &flower {app: agenttrace, role: flower}}
      template:
        metadata: {labels: *flower}
        spec:
          <<: *pod
          topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: *flower}}]
          containers:
            - <<: *container
              args: [flower, --host, 0.0.0.0]
              env:
                - *blobs
                - *graph-password
                - *queue-password
                - *graph-url
                - *queue-url
                - name: AGENTTRACE_FLOWER_PASSWORD
                  valueFrom: {secretKeyRef: {name: agenttrace, key: FLOWER_PASSWORD}}
              readinessProbe: {httpGet: {path: /healthcheck, port: 5555}}

  - apiVersion: v1
    kind: Service
    metadata: {name: flower}
    spec: {selector: {app: agenttrace, role: flower}, ports: [{port: 5555}]}

  - &budget
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: database}
    spec: {maxUnavailable: 1, selector: {matchLabels: *database}}
  - <<: *budget
    metadata: {name: broker}
    spec: {maxUnavailable: 1, selector: {matchLabels: *broker}}
  - <<: *budget
    metadata: {name: sentinel}
    spec: {maxUnavailable: 1, selector: {matchLabels: *sentinel}}
  - <<: *budget
    metadata: {name: coordinator}
    spec: {maxUnavailable: 1, selector: {matchLabels: *coordinator}}
  - <<: *budget
    metadata: {name: api}
    spec: {maxUnavailable: 1, selector: {matchLabels: *api}}
  - <<: *budget
    metadata: {name: executor}
    spec: {maxUnavailable: 1, selector: {matchLabels: *executor}}
  - <<: *budget
    metadata: {name: verifier}
    spec: {maxUnavailable: 1, selector: {matchLabels: *verifier}}
  - <<: *budget
    metadata: {name: recovery}
    spec: {maxUnavailable: 1, selector: {matchLabels: *recovery}}
