{{- if .Values.gvisor.create }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ .Values.gvisor.runtimeClass | quote }}
  labels: {{- include "stopgo.labels" . | nindent 4 }}
handler: {{ .Values.gvisor.handler | quote }}
{{- with .Values.gvisor.nodeSelector }}
scheduling:
  nodeSelector: {{ toJson . }}
{{- end }}
{{- end }}
