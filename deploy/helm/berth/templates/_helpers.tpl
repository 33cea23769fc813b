{{/* What follows from the values, as YAML. */}}
{{- define "berth.on" -}}
{{- $v := .Values }}
{{- if and $v.certManager $v.tlsSecret }}{{ fail "set certManager or tlsSecret, not both" }}{{ end }}
{{- if ne (empty $v.tlsSecret) (empty $v.caBundle) }}{{ fail "tlsSecret and caBundle go together" }}{{ end }}
{{- if and $v.cloudSecret (not $v.cloudProvider) }}{{ fail "cloudSecret needs cloudProvider" }}{{ end }}
{{- $own := not (or $v.certManager $v.tlsSecret) }}
{{- $spread := not (empty ((($v.policy).zoneSpread).storageClasses)) }}
{{- $forecast := ne ((($v.policy).scheduling).warnAtAdmission | toString) "false" }}
{{- $selects := false }}
{{- range ($v.policy).exemptions }}{{ $selects = or $selects (hasKey . "namespaceSelector") }}{{ end }}
inject: {{ $own }}
attachLimits: {{ $v.attachLimits }}
zoneSpread: {{ $spread }}
forecast: {{ $forecast }}
monitor: {{ ne (toString ($v.monitor).enabled) "false" }}
nodes: true
namespaces: {{ $selects }}
secret: {{ $v.tlsSecret | default (ternary "berth-tls" "berth-cert-manager" $own) | quote }}
{{- end }}

{{/* Takes (list apiVersion kind namespace name), and may take more labels after those. */}}
{{- define "berth.head" -}}
---
apiVersion: {{ index . 0 }}
kind: {{ index . 1 }}
metadata:
  name: {{ index . 3 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: berth
    {{- range $key, $value := omit (slice . 4 | first | default dict) "app.kubernetes.io/name" }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
{{- end }}

{{- define "berth.namespaceSelector" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .Release.Namespace) .Values.excludeNamespaces | uniq | sortAlpha | toJson }}
{{- end }}

{{/* Takes (list root webhook bundle): one of the generated webhooks, with this release's address. */}}
{{- define "berth.webhook" -}}
{{- $root := index . 0 }}
{{- $hook := index . 1 }}
{{- $_ := set $hook.clientConfig.service "namespace" $root.Release.Namespace }}
{{- with index . 2 }}{{ $_ := set $hook.clientConfig "caBundle" . }}{{ end }}
{{- $excluded := (include "berth.namespaceSelector" $root | fromYaml).namespaceSelector.matchExpressions }}
{{- $_ := set $hook.namespaceSelector "matchExpressions" (concat $excluded ($hook.namespaceSelector.matchExpressions | default list)) }}
{{- list $hook | toYaml }}
{{- end }}
