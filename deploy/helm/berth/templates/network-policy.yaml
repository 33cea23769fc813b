{{- with $policy := .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}{{ fail "networkPolicy does not go with hostNetwork, where it would have no effect" }}{{ end }}
{{- $ports := dict "berth" ($.Values.port | default 8443) }}
{{- if (include "berth.on" $ | fromYaml).monitor }}{{ $_ := set $ports "berth-monitor" 9090 }}{{ end }}
{{- range $name, $port := $ports }}
{{ include "berth.head" (list "networking.k8s.io/v1" "NetworkPolicy" $.Release.Namespace $name) }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: {{ $port }}, protocol: TCP}
      {{- with $policy.from }}
      from: {{ toJson . }}
      {{- end }}
  egress: {{ $policy.egress | default (list dict) | toJson }}
{{- end }}
{{- end }}
{{- end }}
