{{/* What webhook/install/all_namespaces.py and namespace_groups.py make of the policy. */}}

{{/* The rule's mode, no stricter than the policy's `mode`. YAML reads a bare `off` as false. */}}
{{- define "berth.allNamespaces.mode" -}}
{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).allNamespaces }}
{{- $own := dig $generated.rule "error" ((.Values.policy).rules | default dict) | toString | replace "false" "off" }}
{{- $strictest := (.Values.policy).mode | default "error" }}
{{- lt (get $generated.strictness $own) (get $generated.strictness $strictest) | ternary $own $strictest }}
{{- end }}

{{/* The exemptions that lower the rule's mode, as JSON. Each has its `patterns`, and its `selector` as a list. */}}
{{- define "berth.allNamespaces.exemptions" -}}
{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).allNamespaces }}
{{- $strictness := get $generated.strictness (include "berth.allNamespaces.mode" .) }}
{{- $exemptions := list }}
{{- range $entry := (.Values.policy).exemptions }}
{{- $lowers := lt (get $generated.strictness (.mode | default "exempt")) $strictness }}
{{- if and $lowers (or (not .rules) (has $generated.rule (.rules | default list))) }}
{{- $patterns := dict }}
{{- range list "groups" "namespaces" "users" }}
{{- $_ := set $patterns . (include "berth.regex" (list $generated.globToken (get $entry .))) }}
{{- end }}
{{- $selector := list }}
{{- range $key, $value := (.namespaceSelector).matchLabels }}
{{- $selector = append $selector (dict "key" $key "operator" "In" "values" (list $value)) }}
{{- end }}
{{- range (.namespaceSelector).matchExpressions }}
{{- $selector = append $selector (empty .values | ternary (omit . "values") .) }}
{{- end }}
{{- $exemptions = append $exemptions (dict "patterns" $patterns "selector" $selector) }}
{{- end }}
{{- end }}
{{- toJson $exemptions }}
{{- end }}

{{/* The namespaces, divided by the exemptions whose selector they meet, as JSON. */}}
{{- define "berth.allNamespaces.groups" -}}
{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).allNamespaces }}
{{- $groups := list (dict "selector" list "patterns" list) }}
{{- range $exemption := include "berth.allNamespaces.exemptions" . | fromJsonArray }}
{{- $parts := list }}
{{- range $group := $groups }}
{{- if or .isExempt (not $exemption.selector) }}
{{- $parts = append $parts . }}
{{- else }}
{{- $met := .selector }}
{{- range $exemption.selector }}
{{- $unmet := merge (dict "operator" (get $generated.opposite .operator)) . }}
{{- $parts = append $parts (dict "selector" (append $met $unmet) "patterns" $group.patterns) }}
{{- $met = append $met . }}
{{- end }}
{{- $isExempt := values $exemption.patterns | compact | empty }}
{{- $parts = append $parts (dict "selector" $met "patterns" (append .patterns $exemption.patterns) "isExempt" $isExempt) }}
{{- end }}
{{- end }}
{{- $groups = $parts }}
{{- $webhooks := 0 }}
{{- range $groups }}{{ $webhooks = add $webhooks (empty .patterns | ternary 0 1) (empty .isExempt | ternary 1 0) }}{{ end }}
{{- if gt $webhooks (int $generated.mostWebhooks) }}{{ fail $generated.tooManyWebhooks }}{{ end }}
{{- end }}
{{- toJson $groups }}
{{- end }}

{{/* Takes (list root patterns), with the patterns of the exemptions whose selector this webhook's namespaces meet. */}}
{{- define "berth.allNamespaces.addedKeysForWebhook" -}}
{{- $plain := list }}
{{- range include "berth.allNamespaces.exemptions" (first .) | fromJsonArray }}
{{- if not .selector }}{{ $plain = append $plain .patterns }}{{ end }}
{{- end }}
{{- include "berth.allNamespaces.addedKeys" (list (first .) (concat $plain (last .) | default list | toRawJson)) }}
{{- end }}

{{- define "berth.allNamespaces.addedKeysForBackstop" -}}
{{- $labelTests := (.Files.Get "files/generated.yaml" | fromYaml).allNamespaces.labelTests }}
{{- $plain := list }}
{{- $lists := list }}
{{- range $exemption := include "berth.allNamespaces.exemptions" . | fromJsonArray }}
{{- $tests := list }}
{{- range .selector }}
{{- $tests = append $tests (get $labelTests .operator | replace "%(key)s" (toRawJson .key) | replace "%(values)s" (toRawJson .values)) }}
{{- end }}
{{- if $tests }}
{{- $lists = append $lists (printf "(%s ? %s : [])" (join " && " $tests) (list .patterns | toRawJson)) }}
{{- else }}
{{- $plain = append $plain .patterns }}
{{- end }}
{{- end }}
{{- include "berth.allNamespaces.addedKeys" (list . (prepend $lists (toRawJson $plain) | join " + " | printf "(%s)")) }}
{{- end }}

{{/* Takes (list root exemptions), the latter as CEL. Gives CEL for the topology key of each term that berth would deny. */}}
{{- define "berth.allNamespaces.addedKeys" -}}
{{- $policy := (first .).Values.policy | default dict }}
{{- $nodeKeys := kindIs "slice" $policy.nodeTopologyKeys | ternary $policy.nodeTopologyKeys (list "kubernetes.io/hostname") }}
{{- ((first .).Files.Get "files/generated.yaml" | fromYaml).allNamespaces.addedKeys
  | replace "%(nodeKeys)s" (toRawJson $nodeKeys)
  | replace "%(warnsControllers)s" (ne ($policy.controllerChildren | toString) "deny" | toString)
  | replace "%(exemptions)s" (last .) }}
{{- end }}

{{/* Takes (list globToken patterns): shell-style patterns as one RE2 expression. */}}
{{- define "berth.regex" -}}
{{- $token := index . 0 }}
{{- with index . 1 }}
{{- $alternatives := list }}
{{- range . }}
{{- $parts := list }}
{{- range regexFindAll $token . -1 }}
{{- if not (regexMatch "(?s)^\\[.+\\]$" .) }}
{{- $parts = append $parts (get (dict "*" ".*" "?" ".") . | default (regexQuoteMeta .)) }}
{{- else if hasPrefix "[!" . }}
{{- $parts = append $parts (trimPrefix "[!" . | trimSuffix "]" | regexQuoteMeta | printf "[^%s]") }}
{{- else }}
{{- $parts = append $parts (trimPrefix "[" . | trimSuffix "]" | regexQuoteMeta | printf "[%s]") }}
{{- end }}
{{- end }}
{{- $alternatives = append $alternatives (join "" $parts) }}
{{- end -}}
^({{ join "|" $alternatives }})$
{{- end }}
{{- end }}
