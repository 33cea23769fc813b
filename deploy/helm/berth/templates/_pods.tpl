{{/* What the pods of every Deployment have in common, as in webhook/install/pods.py. */}}

{{/* A tag and a digest both put a colon after the last slash. One before it is a registry's port. */}}
{{- define "berth.image" -}}
{{ .Values.image }}{{ if not (contains ":" (base .Values.image)) }}:{{ .Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "berth.podSettings" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.containerSettings" -}}
image: {{ include "berth.image" . | quote }}
{{- with .Values.imagePullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
