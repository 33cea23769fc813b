{{- $ns := .Release.Namespace }}
{{- $hasMonitor := (include "berth.on" . | fromYaml).monitor }}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{ include "berth.head" (list "monitoring.coreos.com/v1" "ServiceMonitor" $ns "berth" .labels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  endpoints:
    {{- if $hasMonitor }}
    # The monitor's series carry the namespace of the object that they are about.
    - {port: metrics, honorLabels: true}
    {{- end }}
    # A scrape sends no credentials, and the webhook's CA may not exist yet when Prometheus reads this.
    - {port: https, scheme: https, honorLabels: true, tlsConfig: {insecureSkipVerify: true}}
{{- end }}
{{- end }}

{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $alerts := $.Files.Get "files/alerts.yaml" }}
{{- with .runbookUrl }}{{ $alerts = replace "docs/monitor.md#" (print . "#") $alerts }}{{ end }}
{{ include "berth.head" (list "monitoring.coreos.com/v1" "PrometheusRule" $ns "berth" .labels) }}
spec:
  groups:
    {{- range (fromYaml $alerts).groups }}
    {{- if or $hasMonitor (ne .name "berth-monitor") }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{- with .Values.dashboard }}
{{- if .enabled }}
{{ include "berth.head" (list "v1" "ConfigMap" $ns "berth-dashboard" (.labels | default (dict "grafana_dashboard" "1"))) }}
data:
  berth.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
