{{/* The name of the release's objects in its own namespace. It leaves room for a suffix. */}}
{{- define "headroom.name" -}}
{{ ternary .Release.Name (printf "%s-headroom" .Release.Name) (contains "headroom" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "headroom.lease" -}}
{{ include "headroom.name" . }}-operator
{{- end }}

{{- define "headroom.selector" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "headroom.labels" -}}
{{ include "headroom.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's own namespace. */}}
{{- define "headroom.metadata" -}}
name: {{ include "headroom.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "headroom.labels" . | nindent 2 }}
{{- end }}

{{/* The subjects of a binding, which are the operator's service account alone. */}}
{{- define "headroom.subjects" -}}
- kind: ServiceAccount
  name: {{ include "headroom.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
