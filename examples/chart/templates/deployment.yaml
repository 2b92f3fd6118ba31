apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
    spec:
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: manager
          image: "{{ .Values.image.registry }}/{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: ["--port={{ .Values.port }}", "--log-level={{ .Values.logLevel }}"]
          ports:
            - {name: api, containerPort: {{ .Values.port }}}
