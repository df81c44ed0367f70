# One image for the head, CPU workers, GPU workers and MLflow. From the repository's root:
#   docker build -f infra/Dockerfile -t ocnet:0.2.0 .
FROM python:3.14-slim-bookworm

# rsync and ssh are for Ray's launcher, wget for KubeRay's probes, the X libraries for RDKit, g++ for torch.compile.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        g++ libexpat1 libgomp1 libxext6 libxrender1 openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/ocnet
# boto3 is for Ray's autoscaler on AWS.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint /opt/ocnet/constraints.txt /opt/ocnet "openmm[cuda13]" boto3 \
    && useradd --create-home --uid 1000 ray \
    && install --directory --owner=ray --group=ray /home/ray/.ray

USER 1000
WORKDIR /home/ray
# `ray up` mounts the token at $HOME/.ray/auth_token, and assumes /root unless the image itself sets HOME.
ENV HOME=/home/ray
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off MLFLOW_DISABLE_TELEMETRY=true
