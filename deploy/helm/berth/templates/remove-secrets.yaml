{{- /*
berth and cert-manager create the Secrets that hold the CA's key, so they are no part of the release. Helm deletes
whatever has a hook's name before it creates the hook, and then deletes the hook. That removes them with no Job, image
or right. It comes after the uninstall, when nothing is left that could create them again.

`lookup` gives nothing to `helm template`, whose users would apply a hook as an ordinary object.
*/}}
{{- with lookup "v1" "Secret" .Release.Namespace "" }}
{{- $names := list }}
{{- if $.Values.certManager }}
{{- $names = list "berth-ca" "berth-cert-manager" }}
{{- else if not $.Values.tlsSecret }}
{{- $names = list "berth-tls" }}
{{- end }}
{{- /* Those from an earlier way of getting certificates. */}}
{{- range .items }}
{{- $isBerths := eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "berth" }}
{{- if and $isBerths (has .metadata.name (list "berth-tls" "berth-ca" "berth-cert-manager")) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- end }}
{{- range without (uniq $names) $.Values.tlsSecret }}
{{ include "berth.head" (list "v1" "Secret" $.Release.Namespace .) }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
