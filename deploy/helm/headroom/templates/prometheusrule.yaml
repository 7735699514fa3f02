{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "headroom.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.prometheusRule.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
