# docs/containers.md shows how to build the image, and how to make the Secret and the ConfigMap.
image:
  repository: stopgo
  tag: ""  # The default is the chart's appVersion.
imagePullSecrets: []

replicas: 2
port: 8470

# A Secret with the keys `postgres-url` and `signing-key.json`.
stateSecret: stopgo-state

# The ConfigMap that holds the policy. With "", the policy is the image's own /etc/stopgo/policy.
policyConfigMap: stopgo-policy

clusterDomain: cluster.local
# Host names to answer to, beside the Service's and that of `console_url`.
allowHosts: []
# More flags for `stopgo serve`, such as --observe.
args: []
# The variables that stopgo.toml names, as in a container's spec.
env: []
envFrom: []
# More containers in the server's pod, such as OPA, and the volumes that they mount.
sidecars: []
volumes: []

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

gvisor:
  runtimeClass: gvisor
  # Leave this false if the cluster already has the class. Either way, its nodes must have runsc.
  create: false
  handler: runsc
  # The labels of the nodes that have runsc, for a class that the chart creates.
  nodeSelector: {}

# Agents that run under gVisor, and can reach only stopgo, the cluster's DNS and their own `egress`.
agents: {}
#  support:
#    image: support-agent:1.0
#    tokenSecret: support-token  # A Secret with the key `token`.
#    replicas: 1
#    command: []
#    env: []
#    resources: {}
#    egress: []                  # Rules of a NetworkPolicy, such as one for the model's API.
