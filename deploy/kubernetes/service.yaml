apiVersion: v1
kind: Service
metadata:
  name: tensorwire
  labels:
    app.kubernetes.io/name: tensorwire
spec:
  selector:
    app.kubernetes.io/name: tensorwire
  ports:
    - name: http
      port: 8000
      targetPort: http
      appProtocol: http
