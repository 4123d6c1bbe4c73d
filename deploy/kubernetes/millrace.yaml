# Three nodes with both roles, for Kubernetes 1.28 or later. Clients in the cluster use millrace:9092.
# Put the image that deploy/docker/Dockerfile builds in a registry, name it below, and `kubectl apply -f` this file.
apiVersion: v1
kind: Service
metadata:
  name: millrace-nodes
spec:
  clusterIP: None
  # The nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: millrace}
  ports:
    - {name: clients, port: 9092}
    - {name: controller, port: 9093}
    - {name: http, port: 9404}
---
apiVersion: v1
kind: Service
metadata:
  name: millrace
spec:
  selector: {app.kubernetes.io/name: millrace}
  ports:
    - {name: clients, port: 9092}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: millrace
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: millrace
spec:
  serviceName: millrace-nodes
  replicas: 3
  # A new cluster forms only when all its voters are up. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9404"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        # This profile may block io_uring, and then the nodes run on epoll. For io_uring, put
        # deploy/docker/seccomp.json at /var/lib/kubelet/seccomp/millrace.json on each machine, and use:
        #   {type: Localhost, localhostProfile: millrace.json}
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: millrace}
      containers:
        - name: millrace
          image: millrace:0.1.0
          ports:
            - {name: clients, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 9404}
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KAFKA_NODE_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://$(POD).millrace-nodes.$(NAMESPACE).svc:9092,CONTROLLER://$(POD).millrace-nodes:9093
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@millrace-0.millrace-nodes:9093,1@millrace-1.millrace-nodes:9093,2@millrace-2.millrace-nodes:9093
            - {name: KAFKA_LOG_DIRS, value: /var/lib/millrace/data}
            - {name: KAFKA_DEFAULT_REPLICATION_FACTOR, value: "3"}
            - {name: KAFKA_MIN_INSYNC_REPLICAS, value: "2"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "3"}
            - {name: KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR, value: "3"}
            - {name: KAFKA_TRANSACTION_STATE_LOG_MIN_ISR, value: "2"}
            - {name: KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS, value: "3000"}
          # Millrace runs one thread for each CPU of the limit. Most of the memory is for the page cache.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # /livez answers during recovery too, so no startup probe is needed.
          # /healthz would also fail for a full disk, which a restart does not fix.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          # A restarted node is ready once all its replicas are in sync, which is what paces an update.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /var/lib/millrace}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
