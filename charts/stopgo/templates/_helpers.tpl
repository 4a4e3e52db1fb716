{{- define "stopgo.name" -}}
{{- ternary .Release.Name (printf "%s-stopgo" .Release.Name) (contains "stopgo" .Release.Name) -}}
{{- end -}}

{{- define "stopgo.labels" -}}
app.kubernetes.io/name: stopgo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "stopgo.serverLabels" -}}
{{ include "stopgo.labels" . }}
app.kubernetes.io/component: server
{{- end -}}

{{- define "stopgo.pod" -}}
automountServiceAccountToken: false
# A Service named stopgo would otherwise set variables that start with STOPGO_.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
{{- end -}}

{{- define "stopgo.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}
