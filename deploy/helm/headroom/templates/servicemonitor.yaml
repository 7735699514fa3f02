{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "headroom.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "headroom.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 9090
      targetPort: http
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "headroom.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "headroom.selector" . | nindent 6 }}
  endpoints:
    - port: http
      # Otherwise Prometheus would replace each QueueScaler's namespace with the operator's.
      honorLabels: true
{{- end }}
