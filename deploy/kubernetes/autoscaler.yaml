apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tensorwire
  labels:
    app.kubernetes.io/name: tensorwire
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tensorwire
  minReplicas: 2
  maxReplicas: 10
  # Not memory: a replica keeps buffers for reuse, so its memory says little about its load.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 75
