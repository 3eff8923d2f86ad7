# Scale it at any time, also during a job. Keep --memory-limit within the container's limit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mwee-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: mwee-dask, role: worker}
  template:
    metadata:
      labels: {app: mwee-dask, role: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: mwee-dask:0.2.0
          command:
            - dask
            - worker
            - tls://mwee-scheduler:8786
            - --no-nanny
            - --nthreads=1
            - --memory-limit=2GB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/run/tls/cert.pem
            - --tls-cert=/run/tls/cert.pem
            - --tls-key=/run/tls/key.pem
          envFrom:
            - secretRef: {name: mwee-s3}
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
