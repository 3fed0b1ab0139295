# Needs an image in your registry, a PostgreSQL database, and a Secret named `guard` that holds
# GUARD_DATABASE, GUARD_ADMIN_TOKEN and the providers' keys.
apiVersion: v1
kind: ConfigMap
metadata:
  name: guard
data:
  guard.toml: |
    [server]
    drain_seconds = 30
---
# Not a Deployment, because each pod's settlement spool must outlive the pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: guard
spec:
  serviceName: guard-pods
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: guard }
  template:
    metadata:
      labels: { app: guard }
    spec:
      # The pause before the stop, drain_seconds, and 20 more to close the ledger.
      terminationGracePeriodSeconds: 55
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: guard
          image: registry.example.com/guard:0.1.0
          args: [serve, --host, 0.0.0.0]
          ports:
            - { name: http, containerPort: 8000 }
          envFrom:
            - secretRef: { name: guard }
          env:
            - { name: GUARD_CONFIG, value: /etc/guard/guard.toml }
            # Named, so that no pod can start on a SQLite ledger of its own.
            - name: GUARD_DATABASE
              valueFrom:
                secretKeyRef: { name: guard, key: GUARD_DATABASE }
          volumeMounts:
            - { name: config, mountPath: /etc/guard, readOnly: true }
            - { name: spool, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 3Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Guard stops listening at SIGTERM, so the Service must first stop sending to it.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: guard }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: guard
spec:
  selector: { app: guard }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# Names each pod, so that Prometheus can scrape them one by one.
apiVersion: v1
kind: Service
metadata:
  name: guard-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: guard }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: guard
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: guard }
