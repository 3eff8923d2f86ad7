# Each retry resumes the run. Exit status 2 means bad input, which no retry mends.
apiVersion: batch/v1
kind: Job
metadata:
  name: mwee-driver
spec:
  backoffLimit: 10
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app: mwee-dask, role: driver}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: mwee-dask:0.2.0
          command:
            - mwee-dask
            - submit
            - /run/job/job.toml
            - --no-progress
          envFrom:
            - secretRef: {name: mwee-s3}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: job, mountPath: /run/job, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: mwee-tls}}
        - {name: tmp, emptyDir: {}}
        - {name: job, configMap: {name: mwee-job}}
