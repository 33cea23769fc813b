{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}{{ fail "networkPolicy does not go with hostNetwork, where it would have no effect" }}{{ end }}
{{ include "berth.head" (list "networking.k8s.io/v1" "NetworkPolicy" $.Release.Namespace "berth") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: berth}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: {{ $.Values.port | default 8443 }}, protocol: TCP}
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
  egress: {{ .egress | default (list dict) | toJson }}
{{- end }}
{{- end }}
