{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).backstop }}
{{- /* The mode `off` has no action. */}}
{{- $action := get $generated.actions (include "berth.allNamespaces.mode" .) }}
{{- if and .Values.backstop $action }}
{{- $help := "" }}
{{- with (.Values.policy).helpUrl }}{{ $help = print " Help: " . }}{{ end }}
{{ include "berth.head" (list "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "berth") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{ toJson $generated.resourceRules }}
    {{- include "berth.namespaceSelector" . | nindent 4 }}
    objectSelector: {}
    matchPolicy: Equivalent
  variables:
    - {name: added, expression: {{ include "berth.allNamespaces.addedKeysForBackstop" . | toJson }}}
    - {name: help, expression: {{ toRawJson $help | toJson }}}
  validations: {{- toYaml $generated.validations | nindent 4 }}
{{ include "berth.head" (list "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" "berth") }}
spec:
  policyName: berth
  validationActions: [{{ $action }}]
{{- end }}
