apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorwire
  labels:
    app.kubernetes.io/name: tensorwire
spec:
  # No `replicas`: each apply would undo the autoscaler's choice.
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorwire
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorwire
    spec:
      # For a bucket on AWS, add the serviceAccountName that has its role.
      automountServiceAccountToken: false
      # The links of a Service of this name would be TENSORWIRE_ variables.
      enableServiceLinks: false
      # preStop (5 s), the lame duck (1 s), DEADLINE_S (60 s), and time to move body and reply.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tensorwire
      containers:
        - name: tensorwire
          image: tensorwire
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: TENSORWIRE_API_KEYS_FILE
              value: /etc/tensorwire/api-keys
          envFrom:
            # For a store: TENSORWIRE_STORE=s3://bucket/prefix, and the AWS_ variables.
            - secretRef:
                name: tensorwire-store
                optional: true
          volumeMounts:
            - name: keys
              mountPath: /etc/tensorwire
              readOnly: true
            - name: store-cache
              mountPath: /var/cache/tensorwire
          # The thread count and the memory budget follow the limits.
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              cpu: "2"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          startupProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The port closes 1 s after SIGTERM, sooner than every node learns that the pod is going.
            preStop:
              exec:
                command: [sleep, "5"]
      volumes:
        # kubectl create secret generic tensorwire --from-literal=api-keys=...
        - name: keys
          secret:
            secretName: tensorwire
            defaultMode: 288 # 0440
            items:
              - key: api-keys
                path: api-keys
        # STORE_CACHE_BYTES (4 GiB), and room for the writes and downloads that are under way.
        - name: store-cache
          emptyDir:
            sizeLimit: 12Gi
