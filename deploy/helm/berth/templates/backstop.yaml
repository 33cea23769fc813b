{{- $rule := "anti-affinity-all-namespaces" }}
{{- $policy := .Values.policy }}
{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).backstop }}
{{- /* `off`, which YAML also reads as false, has no action. */}}
{{- $action := get $generated.actions (dig $rule "error" ($policy.rules | default dict) | toString) }}
{{- if and .Values.backstop $action }}
{{- $exemptions := list }}
{{- range $entry := $policy.exemptions }}
{{- if or (not .rules) (has $rule (.rules | default list)) }}
{{- $patterns := dict }}
{{- range list "groups" "namespaces" "users" }}{{ $_ := set $patterns . (include "berth.regex" (get $entry .)) }}{{ end }}
{{- $exemptions = append $exemptions $patterns }}
{{- end }}
{{- end }}
{{- $nodeKeys := kindIs "slice" $policy.nodeTopologyKeys | ternary $policy.nodeTopologyKeys (list "kubernetes.io/hostname") }}
{{ include "berth.head" (list "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "berth") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules: {{ toJson $generated.resourceRules }}
    {{- include "berth.namespaceSelector" . | nindent 4 }}
    objectSelector: {}
    matchPolicy: Equivalent
  variables:
    - {name: nodeKeys, expression: {{ toRawJson $nodeKeys | toJson }}}
    - {name: exemptions, expression: {{ toRawJson $exemptions | toJson }}}
    - {name: strict, expression: {{ eq ($policy.controllerChildren | toString) "deny" | quote }}}
    {{- toYaml $generated.variables | nindent 4 }}
  validations: {{- toYaml $generated.validations | nindent 4 }}
{{ include "berth.head" (list "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" "berth") }}
spec:
  policyName: berth
  validationActions: [{{ $action }}]
{{- end }}
