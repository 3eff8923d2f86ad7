apiVersion: apps/v1
kind: Deployment
metadata:
  name: mwee-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: mwee-dask, role: scheduler}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: mwee-dask, role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: mwee-dask:0.2.0
          command:
            - dask
            - scheduler
            - --protocol=tls
            - --port=8786
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/run/tls/cert.pem
            - --tls-cert=/run/tls/cert.pem
            - --tls-key=/run/tls/key.pem
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: mwee-tls}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: mwee-scheduler
spec:
  selector: {app: mwee-dask, role: scheduler}
  ports:
    - {name: dask, port: 8786}
