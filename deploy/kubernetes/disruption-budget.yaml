apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensorwire
  labels:
    app.kubernetes.io/name: tensorwire
spec:
  maxUnavailable: 1
  # A pod that cannot start, for want of its Secret say, must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorwire
