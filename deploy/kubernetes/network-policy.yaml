# Only these pods reach each other. Where the network plugin ignores policies, TLS still keeps others out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mwee-dask
spec:
  podSelector:
    matchLabels: {app: mwee-dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: mwee-dask}
