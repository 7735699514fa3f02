{{- /* The operator's rights where it works: a Role in each namespace that is named, or else one ClusterRole. */}}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.namespaces) }}
{{- /* With the release's namespace in the name, two releases of one name do not collide. */}}
{{- $name := printf "headroom:%s:%s" .Release.Namespace .Release.Name }}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "headroom.labels" $ | nindent 4 }}
rules:
  - apiGroups: [headroom.internal]
    resources: [queuescalers]
    verbs: [list, watch]
  - apiGroups: [headroom.internal]
    resources: [queuescalers/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [patch]
  {{- range $.Values.otherTargets }}
  - apiGroups: [{{ quote .group }}]
    resources:
      {{- range .resources }}
      - {{ . }}/scale
      {{- end }}
    verbs: [get, patch]
  {{- end }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch{{ if $.Values.deletionCosts }}, patch{{ end }}]
  # These two show whether another scaler has the target.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  # The names of the ConfigMaps that hold the memory end in a UID, so they cannot be listed here.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  # Only an Event says that a quota refuses a StatefulSet's pods.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- /* An empty list must give no rule, since empty resourceNames would allow every name. */}}
  {{- if and $.Values.secrets (ne (toString $.Values.secrets) "none") }}
  - apiGroups: [""]
    resources: [secrets]
    {{- if kindIs "slice" $.Values.secrets }}
    resourceNames: {{ toJson $.Values.secrets }}
    {{- end }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "headroom.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- include "headroom.subjects" $ | nindent 2 }}
{{- end }}
