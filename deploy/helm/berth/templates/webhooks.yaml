{{- $on := include "berth.on" . | fromYaml }}
{{- $generated := .Files.Get "files/generated.yaml" | fromYaml }}
{{- $hooks := $generated.webhooks }}

{{- $custom := get $hooks "custom-resources" }}
{{- range $kind := (.Values.policy).customResources }}
{{- $rule := dict }}
{{- range $custom.rules }}{{ if has $kind.group .apiGroups }}{{ $rule = . }}{{ end }}{{ end }}
{{- if not $rule }}
{{- $rule = merge (dict "apiGroups" (list $kind.group)) (omit (first $custom.rules) "apiGroups" "resources") }}
{{- $_ := set $custom "rules" (append $custom.rules $rule) }}
{{- end }}
{{- $_ := set $rule "resources" (append ($rule.resources | default list) $kind.plural | uniq) }}
{{- end }}

{{- $validating := list "workloads" "volumes" "custom-resources" }}
{{- /* Under the modes `warning` and `audit` nothing is refused, even while berth is down. */}}
{{- $enforces := eq ((.Values.policy).mode | default "error") "error" }}
{{- range $validating }}{{ $_ := set (get $hooks .) "failurePolicy" (ternary $.Values.failurePolicy "Ignore" $enforces) }}{{ end }}
{{- $denies := eq (include "berth.allNamespaces.mode" .) "error" }}
{{- if and $denies (ne (toString .Values.antiAffinityFailurePolicy) "Ignore") (ne .Values.failurePolicy "Fail") }}
{{- $added := include "berth.allNamespaces.addedKeysForWebhook" (list . list) }}
{{- $otherwise := dict "name" "adds-no-all-namespaces-term" "expression" (printf "size(%s) == 0" $added) }}
{{- $_ := set $hooks.workloads "matchConditions" (append $hooks.workloads.matchConditions $otherwise) }}
{{- $model := get $hooks $generated.allNamespaces.rule }}
{{- range $index, $group := include "berth.allNamespaces.groups" . | fromJsonArray }}
{{- $suffix := eq $index 0 | ternary "" (printf "-%d" $index) }}
{{- $denied := "[]" }}
{{- $wanted := list }}
{{- if not .isExempt }}
{{- $denied = include "berth.allNamespaces.addedKeysForWebhook" (list $ .patterns) }}
{{- $wanted = append $wanted (list $generated.allNamespaces.rule (printf "size(%s) > 0" $denied) "Fail") }}
{{- end }}
{{- if .patterns }}
{{- $wanted = append $wanted (list "exempt-by-label" (printf "size(%s) > 0 && size(%s) == 0" $added $denied) "Ignore") }}
{{- end }}
{{- range $wanted }}
{{- $name := print (index . 0) $suffix }}
{{- $hook := deepCopy $model }}
{{- $_ := set $hook "name" (print $name ".berth.internal") }}
{{- $_ := set (first $hook.matchConditions) "expression" (index . 1) }}
{{- $_ := set $hook "failurePolicy" (index . 2) }}
{{- $_ := set $hook.namespaceSelector "matchExpressions" $group.selector }}
{{- $_ := set $hooks $name $hook }}
{{- $validating = append $validating $name }}
{{- end }}
{{- end }}
{{- end }}
{{- if $on.forecast }}{{ $validating = concat $validating (list "forecast-workloads" "forecast-changes" "forecast-nodes") }}{{ end }}
{{- $mutating := list "volume-updates" "volume-affinity" }}
{{- $patches := ne (((.Values.policy).volumes).patch | toString) "false" }}
{{- $_ := set (get $hooks "volume-affinity") "failurePolicy" (ternary .Values.volumeFailurePolicy "Ignore" (and $enforces $patches)) }}
{{- $lookedUp := get $generated.lookedUp .Values.cloudProvider | default "false" }}
{{- range $mutating }}
{{- $condition := first (get $hooks .).matchConditions }}
{{- $_ := set $condition "expression" (replace "%(lookedUp)s" $lookedUp $condition.expression) }}
{{- end }}
{{- if $on.zoneSpread }}{{ $mutating = concat $mutating (list "zone-spread" "claim-updates") }}{{ end }}
{{- if $on.attachLimits }}{{ $mutating = append $mutating "attach-limits" }}{{ end }}

{{- range $kind, $names := dict "ValidatingWebhookConfiguration" $validating "MutatingWebhookConfiguration" $mutating }}
{{- /*
A webhook that an upgrade adds is given the bundle of the others, or it could not be called until one is injected.
Helm would remove a field that it once set, so an annotation lists these webhooks for later upgrades. The bundles of
the rest stay out of the release, so that a rollback leaves them alone.
*/}}
{{- $stored := lookup "admissionregistration.k8s.io/v1" $kind "" "berth" }}
{{- $copiedBefore := dig "metadata" "annotations" "berth.internal/bundle-copied-to" "" $stored | splitList "," }}
{{- $injected := "" }}
{{- $copied := $names }}
{{- range $stored.webhooks }}
{{- $injected = $injected | default .clientConfig.caBundle }}
{{- $name := trimSuffix ".berth.internal" .name }}
{{- if not (has $name $copiedBefore) }}{{ $copied = without $copied $name }}{{ end }}
{{- end }}
{{- if or $.Values.caBundle (not $injected) }}{{ $copied = list }}{{ end }}
{{ include "berth.head" (list "admissionregistration.k8s.io/v1" $kind "" "berth") }}
  annotations:
    admissions.enforcer/disabled: "true"
    berth.internal/ca-from: {{ $.Release.Namespace }}/{{ $on.secret }}
    {{- with $copied }}
    berth.internal/bundle-copied-to: {{ join "," . }}
    {{- end }}
    {{- if $.Values.certManager }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/berth
    {{- end }}
webhooks:
{{- range $names }}
{{ include "berth.webhook" (list $ (get $hooks .) (has . $copied | ternary $injected (b64enc $.Values.caBundle))) }}
{{- end }}
{{- end }}
