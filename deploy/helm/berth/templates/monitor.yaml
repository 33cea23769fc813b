{{- if (include "berth.on" . | fromYaml).monitor }}
{{- $ns := .Release.Namespace }}
{{- $generated := (.Files.Get "files/generated.yaml" | fromYaml).monitor }}
{{- /* `helm upgrade --reuse-values` does not bring the defaults of values that are new. */}}
{{- $own := .Values.monitor | default dict }}
{{ include "berth.head" (list "v1" "ServiceAccount" $ns "berth-monitor") }}
automountServiceAccountToken: true
{{ include "berth.head" (list "rbac.authorization.k8s.io/v1" "ClusterRole" "" "berth-monitor") }}
rules: {{- toYaml $generated.rules | nindent 2 }}
{{ include "berth.head" (list "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "berth-monitor") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-monitor}
subjects:
  - {kind: ServiceAccount, name: berth-monitor, namespace: {{ quote $ns }}}
{{ include "berth.head" (list "v1" "Service" $ns "berth-monitor") }}
spec:
  selector: {app.kubernetes.io/name: berth-monitor}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{ include "berth.head" (list "apps/v1" "Deployment" $ns "berth-monitor") }}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth-monitor}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "berth-monitor") .Values.podLabels | toJson }}
      {{- with merge dict ($own.podAnnotations | default dict) (.Values.podAnnotations | default dict) }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: berth-monitor
      {{- include "berth.podSettings" . | nindent 6 }}
      {{- with $own.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: berth-monitor
          {{- include "berth.containerSettings" . | nindent 10 }}
          args:
            - monitor
            - --bind=:9090
            - --policy=/etc/berth/policy/policy.yaml
            - --in-cluster
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ $own.resources | default $generated.resources | toJson }}
          ports:
            - {name: metrics, containerPort: 9090}
          {{- range list (list "readiness" "/readyz" 3) (list "liveness" "/healthz" 18) }}
          {{ index . 0 }}Probe:
            httpGet: {path: {{ index . 1 }}, port: metrics}
            timeoutSeconds: 5
            failureThreshold: {{ index . 2 }}
          {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /etc/berth/policy}
      volumes:
        - name: policy
          configMap: {name: berth-policy}
{{- end }}
