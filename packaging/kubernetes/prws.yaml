# Two replicas of the image from the Containerfile. docs/containers.md describes what to change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prws
data:
  # After SIGTERM, prws fails /ready but accepts connections for drain_notice, while the pod is
  # removed from the Service and from load balancers. Responses in progress then have `drain` to finish.
  drain.toml: |
    timeouts.drain_notice = "10s"
    timeouts.drain = "30s"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prws
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: prws }
  template:
    metadata:
      labels: { app.kubernetes.io/name: prws }
    spec:
      # Must exceed the sum of timeouts.drain_notice and timeouts.drain.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: prws }
      containers:
        - name: prws
          image: localhost/prws:latest # replace with the image in your registry
          imagePullPolicy: IfNotPresent
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9100 }
          startupProbe:
            httpGet: { path: /live, port: metrics }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          # prws sizes its cache and buffers from the memory limit.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/prws/conf.d, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: prws } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: prws
spec:
  selector: { app.kubernetes.io/name: prws }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: prws
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: prws }
