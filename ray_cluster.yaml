# An autoscaling cluster on AWS for jobs/paper.yaml. Set the values marked CHANGE; see docs/cluster.md.
#   ray up ray_cluster.yaml
#   ray dashboard ray_cluster.yaml   # an SSH tunnel: the dashboard listens only on the head's loopback
cluster_name: ocnet
auth_mode: token
max_workers: 101
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/ocnet:0.2.0 # CHANGE: built from infra/Dockerfile
  container_name: ocnet
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_REGION=us-east-1
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=off

# CHANGE: runs on each node before the image is pulled. Log in to a private registry here.
initialization_commands: []

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It plans and commits, and runs no workers.
    node_config:
      InstanceType: m7i.4xlarge
      # Ray's default image is Ubuntu 18.04 with CUDA 11.2. torch and OpenMM need driver 580 or later.
      ImageId: &machine_image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # CHANGE: a role with access to the lake's bucket, EC2 instances, ssm:GetParameters and iam:PassRole.
      IamInstanceProfile: {Name: ocnet-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 500}}

  # Labels, films and couplings. A preempted node loses only its current batches.
  cpu_spot:
    min_workers: 0
    max_workers: 100
    resources: {CPU: 64}
    node_config:
      InstanceType: m7a.16xlarge # 64 cores, 256 GiB
      ImageId: *machine_image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: &worker_role {Name: ocnet-worker} # CHANGE: a role with access to the lake's bucket.
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300}}

  # Training.
  a100:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 96, GPU: 8}
    labels: {ocnet.io/gpu-node: "true"} # Steps without a GPU exclude this label, so they never launch this node.
    docker:
      worker_run_options: [--gpus all, --env NVIDIA_VISIBLE_DEVICES=all]
    node_config:
      InstanceType: p4d.24xlarge # 8 × A100
      ImageId: *machine_image
      IamInstanceProfile: *worker_role
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300}}

# The image has everything. Ray's defaults for these would run pip on each start.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
