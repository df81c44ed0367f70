# An object store and an MLflow server, published only on this machine's loopback interface.
#   export AWS_ACCESS_KEY_ID=ocnet AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 24)
#   export AWS_ENDPOINT_URL=http://127.0.0.1:9000 AWS_REGION=us-east-1
#   docker compose -f infra/compose.yaml up --detach
#   ocnet run demo --lake s3://ocnet/lake --tracking-uri http://127.0.0.1:5000
name: ocnet

services:
  store:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, mkdir -p /data/ocnet && exec minio server /data]
    environment:
      MINIO_ROOT_USER: ${AWS_ACCESS_KEY_ID:?choose an access key}
      MINIO_ROOT_PASSWORD: ${AWS_SECRET_ACCESS_KEY:?choose a secret key}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["store:/data"]
    restart: unless-stopped

  mlflow:
    image: ocnet:0.2.0
    build: {context: .., dockerfile: infra/Dockerfile}
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --allowed-hosts=127.0.0.1:5000,localhost:5000,mlflow:5000 # MLflow answers any other Host header with 403.
      - --backend-store-uri=sqlite:////home/ray/mlflow.db
      - --artifacts-destination=/home/ray/artifacts
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/home/ray"]
    restart: unless-stopped

volumes:
  store:
  mlflow:
