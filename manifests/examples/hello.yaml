# Plain objects. The order within a file, and among files, does not matter.
apiVersion: v1
kind: Namespace
metadata:
  name: hello
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: page
  namespace: hello
data:
  index.html: Hello from manifestd.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: hello
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: httpd
          image: busybox:1.37
          command: [httpd, -f, -p, "8080", -h, /www]
          securityContext: {runAsUser: 65534}
          volumeMounts:
            - {name: page, mountPath: /www}
      volumes:
        - name: page
          configMap: {name: page}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: hello
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
