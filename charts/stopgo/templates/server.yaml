{{- $name := include "stopgo.name" . }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.%s" $inNamespace .Values.clusterDomain) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "stopgo.serverLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "stopgo.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stopgo.serverLabels" . | nindent 8 }}
    spec:
      {{- include "stopgo.pod" . | nindent 6 }}
      initContainers:
        # stopgo writes to its key file, and refuses one that others can read. A mounted Secret fails on both counts.
        - name: state
          image: {{ $image | quote }}
          command:
            - sh
            - -ec
            - |
              install -d -m 700 /var/lib/stopgo/state
              install -m 600 /etc/stopgo/secret/postgres-url /etc/stopgo/secret/signing-key.json /var/lib/stopgo/state
          {{- include "stopgo.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/stopgo}
            - {name: secret, mountPath: /etc/stopgo/secret, readOnly: true}
      containers:
        - name: stopgo
          image: {{ $image | quote }}
          args:
            - serve
            - --host=0.0.0.0
            - --port={{ .Values.port }}
            {{- range concat $hosts .Values.allowHosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: STOPGO_STATE, value: /var/lib/stopgo/state}
            - {name: STOPGO_POLICY, value: /etc/stopgo/policy}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 150  # The first start of a release may migrate the ledger.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 8  # stopgo waits 5 seconds for a connection to the database.
          lifecycle:
            # Keep serving until the Service has stopped sending requests here.
            preStop:
              exec:
                command: [sleep, "5"]
          {{- include "stopgo.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/stopgo}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.policyConfigMap }}
            - {name: policy, mountPath: /etc/stopgo/policy, readOnly: true}
            {{- end }}
        {{- range .Values.sidecars }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: secret
          secret:
            secretName: {{ required "Set stateSecret to the Secret with postgres-url and signing-key.json." .Values.stateSecret | quote }}
        {{- with .Values.policyConfigMap }}
        - name: policy
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "stopgo.serverLabels" . | nindent 4 }}
spec:
  selector: {{- include "stopgo.serverLabels" . | nindent 4 }}
  # An MCP session lives in one pod's memory.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
