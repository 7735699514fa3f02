{{- $repository := required "Set image.repository to where you pushed the image that deploy/release builds." .Values.image.repository -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headroom.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "headroom.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headroom.labels" . | nindent 8 }}
      {{- with .Values.serviceAccount.annotations }}
      # A pod gets its AWS role only when it is created, so a new role must make a new pod.
      annotations:
        checksum/service-account: {{ toJson . | sha256sum | quote }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "headroom.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --listen=0.0.0.0:9090
            - --lease={{ include "headroom.lease" . }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range $namespace, $patterns := .Values.allowQueues }}
            {{- range $patterns }}
            - {{ printf "--allow-queue=%s=%s" $namespace . | quote }}
            {{- end }}
            {{- end }}
            {{- range $namespace, $patterns := .Values.allowMetrics }}
            {{- range $patterns }}
            - {{ printf "--allow-metrics=%s=%s" $namespace . | quote }}
            {{- end }}
            {{- end }}
            {{- if not .Values.deletionCosts }}
            - --no-deletion-costs
            {{- end }}
            {{- with .Values.aws.account }}
            - --aws-account={{ . }}
            {{- end }}
          env:
            # Without this, an operator that has no role of its own would take the node's.
            - name: AWS_EC2_METADATA_DISABLED
              value: "true"
            {{- with .Values.aws.region }}
            - name: AWS_REGION
              value: {{ . }}
            {{- end }}
          ports:
            - name: http
              containerPort: 9090
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
