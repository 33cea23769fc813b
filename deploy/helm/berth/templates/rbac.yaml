{{- $on := include "berth.on" . | fromYaml }}
{{- $rules := (.Files.Get "files/generated.yaml" | fromYaml).rbac }}
{{ include "berth.head" (list "v1" "ServiceAccount" .Release.Namespace "berth") }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: true

{{- $wide := list }}
{{- range list "inject" "nodes" "namespaces" "zoneSpread" "forecast" }}
{{- if get $on . }}{{ $wide = concat $wide (get $rules .) }}{{ end }}
{{- end }}
{{- range list
  (dict "name" "berth" "namespace" "" "rules" $wide)
  (dict "name" "berth" "namespace" .Release.Namespace "rules" (and $on.inject $rules.secret))
  (dict "name" "berth-volume-limits" "namespace" "kube-system" "rules" (and $on.attachLimits $rules.limitsConfigMap))
}}
{{- if .rules }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{ include "berth.head" (list "rbac.authorization.k8s.io/v1" $kind .namespace .name) }}
rules: {{- toYaml .rules | nindent 2 }}
{{ include "berth.head" (list "rbac.authorization.k8s.io/v1" (print $kind "Binding") .namespace .name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
