image:
  # Where you pushed the image that deploy/release builds. It is required, since no public image exists.
  repository: ""
  # An empty tag means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of the Secrets that hold the registry's login.
  pullSecrets: []

# The namespaces in which the operator works and has rights. An empty list means the whole cluster.
namespaces: []

# The SQS queues that each namespace may read, such as {shop: ["shop-*"]}. Both sides take `*`.
allowQueues: {}

# The CloudWatch namespaces that each namespace may read, such as {shop: ["Shop/*"]}. Both sides take `*`.
allowMetrics: {}

aws:
  region: ""
  # The account of the operator's role, in quotes.
  account: ""

serviceAccount:
  # For IRSA, set eks.amazonaws.com/role-arn here.
  annotations: {}

# The Secrets that the operator may read where it works: none, all, or a list of names.
# Whoever may write a QueueScaler can have such a Secret of that namespace sent to any server.
secrets: none

# Lets the operator patch pods, so that a scale-in takes the idle ones. RBAC cannot narrow this right to an annotation.
deletionCosts: true

# The kinds that the operator may scale besides Deployments and StatefulSets, such as [{group: argoproj.io, resources: [rollouts]}].
otherTargets: []

# Only the holder of the Lease acts. Any other replica stands by.
replicas: 1

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

nodeSelector: {}
tolerations: []
priorityClassName: ""

# These two need the Prometheus Operator's CRDs. The labels are those by which your Prometheus selects such objects.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
