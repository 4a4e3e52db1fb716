{{- $server := include "stopgo.name" . }}
{{- range $name, $agent := .Values.agents }}
{{- $labels := printf "%s\napp.kubernetes.io/component: agent-%s" (include "stopgo.labels" $) $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $server }}-agent-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ dig "replicas" 1 $agent }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      runtimeClassName: {{ required "An agent needs gvisor.runtimeClass." $.Values.gvisor.runtimeClass | quote }}
      {{- include "stopgo.pod" $ | nindent 6 }}
      containers:
        - name: agent
          image: {{ required (printf "Set agents.%s.image." $name) $agent.image | quote }}
          {{- with $agent.command }}
          command: {{ toJson . }}
          {{- end }}
          env:
            - {name: HOME, value: /work}
            - {name: MCP_URL, value: "http://{{ $server }}:{{ $.Values.port }}/mcp"}
            - name: MCP_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ required (printf "Set agents.%s.tokenSecret." $name) $agent.tokenSecret | quote }}
                  key: token
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          {{- include "stopgo.unprivileged" $ | nindent 10 }}
          resources: {{ toJson ($agent.resources | default dict) }}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $server }}-agent-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $labels | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "stopgo.serverLabels" $ | nindent 14 }}
      ports:
        - {protocol: TCP, port: {{ $.Values.port }}}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- range $agent.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
