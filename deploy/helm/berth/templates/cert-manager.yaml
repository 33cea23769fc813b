{{- if .Values.certManager }}
{{- $ns := .Release.Namespace }}
{{ include "berth.head" (list "cert-manager.io/v1" "Issuer" $ns "berth-self-signed") }}
spec:
  selfSigned: {}
{{ include "berth.head" (list "cert-manager.io/v1" "Certificate" $ns "berth-ca") }}
spec:
  secretName: berth-ca
  secretTemplate:
    labels: {app.kubernetes.io/name: berth}
  issuerRef: {name: berth-self-signed}
  isCA: true
  commonName: berth CA
  duration: 87600h
  privateKey: {rotationPolicy: Never}
{{ include "berth.head" (list "cert-manager.io/v1" "Issuer" $ns "berth-ca") }}
spec:
  ca: {secretName: berth-ca}
{{ include "berth.head" (list "cert-manager.io/v1" "Certificate" $ns "berth") }}
spec:
  secretName: berth-cert-manager
  secretTemplate:
    labels: {app.kubernetes.io/name: berth}
  issuerRef: {name: berth-ca}
  dnsNames: [berth.{{ $ns }}.svc]
{{- end }}
