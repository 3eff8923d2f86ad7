# A scheduler, two workers, an S3 store and the driver. No port is published. See docs/clusters.md.
name: mwee-dask

x-node: &node
  image: mwee-dask:0.2.0
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  cap_drop: [ALL]
  secrets: [cert.pem, key.pem]

x-storage: &storage
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: mwee-dask
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET to a password of 8 characters or more}

services:
  s3:
    image: ${S3_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    # A folder at the top of MinIO's data is a bucket.
    entrypoint: [sh, -c, mkdir -p /srv/mwee && exec minio server /srv --quiet]
    environment:
      MINIO_ROOT_USER: mwee-dask
      MINIO_ROOT_PASSWORD: ${S3_SECRET}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["objects:/srv"]
    restart: unless-stopped

  scheduler:
    <<: *node
    command:
      - dask
      - scheduler
      - --protocol=tls
      - --port=8786
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --tls-ca-file=/run/secrets/cert.pem
      - --tls-cert=/run/secrets/cert.pem
      - --tls-key=/run/secrets/key.pem
    restart: unless-stopped

  worker:
    <<: *node
    command:
      - dask
      - worker
      - tls://scheduler:8786
      - --no-nanny
      - --nthreads=1
      - --memory-limit=2GB
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --tls-ca-file=/run/secrets/cert.pem
      - --tls-cert=/run/secrets/cert.pem
      - --tls-key=/run/secrets/key.pem
    environment: *storage
    deploy:
      replicas: 2
      resources:
        limits: {cpus: "1", memory: 2g}
    restart: unless-stopped

  driver:
    <<: *node
    command: [mwee-dask, submit, /run/job/job.toml, --no-progress]
    environment: *storage
    volumes: ["../jobs/compose.toml:/run/job/job.toml:ro"]
    depends_on: [s3, scheduler, worker]
    restart: on-failure:5

secrets:
  cert.pem:
    file: tls/cert.pem
  key.pem:
    file: tls/key.pem

volumes:
  objects:
