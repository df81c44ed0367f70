# The paper's campaign on Kubernetes, with the KubeRay operator (1.5.1 or later). Set the image and the two URIs, then:
#   kubectl create secret generic ocnet --from-env-file=ocnet.env
#   kubectl apply -f infra/rayjob.yaml
# ocnet.env holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and, outside AWS, AWS_ENDPOINT_URL.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ocnet-paper
spec:
  # By default MLflow accepts a service's full name, and answers a short one such as mlflow:5000 with 403.
  entrypoint: ocnet run paper --lake s3://ocnet/lake --tracking-uri http://mlflow.default.svc.cluster.local:5000
  backoffLimit: 3 # A new attempt resumes from the last commit.
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image registry.example.com/ocnet:0.2.0
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    # The operator generates the token and gives it to every container. A token in `envFrom` would reach neither the
    # workers' init container nor the operator's own requests.
    authOptions: {mode: token}
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300} # Only v2 honors label selectors.
    headGroupSpec:
      serviceType: ClusterIP # Reach the dashboard with kubectl port-forward.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: *image
              envFrom: &credentials [{secretRef: {name: ocnet}}]
              resources:
                limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 200Gi}
    workerGroupSpecs:
      - groupName: cpu-spot # Add the node selector and toleration of your spot nodes.
        replicas: 0
        minReplicas: 0
        maxReplicas: 200
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  limits: {cpu: "32", memory: 120Gi, ephemeral-storage: 250Gi} # DFT spills integrals to disk.
      - groupName: a100
        labels: {ocnet.io/gpu-node: "true"} # Steps without a GPU exclude this label.
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  limits: {cpu: "80", memory: 900Gi, nvidia.com/gpu: "8"}
