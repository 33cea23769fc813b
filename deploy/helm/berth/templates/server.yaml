{{- $on := include "berth.on" . | fromYaml }}
{{- $ns := .Release.Namespace }}
{{- $v := .Values }}
{{- /* `helm upgrade --reuse-values` does not bring the defaults of values that are new. */}}
{{- $port := $v.port | default 8443 }}
{{- $ownPods := dict "matchLabels" (dict "app.kubernetes.io/name" "berth") }}
{{ include "berth.head" (list "v1" "ConfigMap" $ns "berth-policy") }}
data:
  policy.yaml: | {{- $v.policy | default dict | toYaml | nindent 4 }}
{{ include "berth.head" (list "v1" "Service" $ns "berth") }}
spec:
  selector: {app.kubernetes.io/name: berth}
  ports:
    - {name: https, port: 8443, targetPort: https}
{{ include "berth.head" (list "policy/v1" "PodDisruptionBudget" $ns "berth") }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
{{ include "berth.head" (list "apps/v1" "Deployment" $ns "berth") }}
spec:
  replicas: {{ $v.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  strategy:
    type: RollingUpdate
    {{- if $v.hostNetwork }}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "berth") $v.podLabels | toJson }}
      {{- with $v.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: berth
      terminationGracePeriodSeconds: 30
      {{- include "berth.podSettings" . | nindent 6 }}
      {{- if $v.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $v.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $v.topologySpreadConstraints }}
        - {{ merge (dict "labelSelector" (.labelSelector | default $ownPods)) (omit . "labelSelector") | toJson }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{ toJson $ownPods }}
        {{- end }}
        {{- end }}
      containers:
        - name: berth
          {{- include "berth.containerSettings" . | nindent 10 }}
          args:
            - serve
            - --bind=:{{ $port }}
            - --workers=1
            - --policy=/etc/berth/policy/policy.yaml
            - --cert-dir=/var/run/berth
            - --in-cluster
            {{- if not $v.attachLimits }}
            - --no-attach-limits
            {{- end }}
            {{- if $on.inject }}
            - --cert-secret={{ $ns }}/berth-tls
            - --cert-host=berth.{{ $ns }}.svc
            {{- end }}
            {{- with $v.cloudProvider }}
            - --cloud-provider={{ . }}
            {{- end }}
            {{- if $v.cloudSecret }}
            - --cloud-config=/etc/berth/cloud/config
            {{- end }}
            {{- range $v.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- range $key := list "env" "envFrom" "resources" }}
          {{- with get $v $key }}
          {{ $key }}: {{ toJson . }}
          {{- end }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
          {{- range list (list "startup" "/healthz" 2 90) (list "readiness" "/readyz" 5 3) (list "liveness" "/healthz" 10 6) }}
          {{ index . 0 }}Probe:
            httpGet: {path: {{ index . 1 }}, port: https, scheme: HTTPS}
            periodSeconds: {{ index . 2 }}
            timeoutSeconds: 3
            failureThreshold: {{ index . 3 }}
          {{- end }}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: policy, mountPath: /etc/berth/policy}
            - {name: certs, mountPath: /var/run/berth}
            - {name: tmp, mountPath: /tmp}
            {{- if $v.cloudSecret }}
            - {name: cloud, mountPath: /etc/berth/cloud}
            {{- end }}
            {{- range $v.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: berth-policy}
        - name: certs
          {{- if $on.inject }}
          emptyDir: {medium: Memory, sizeLimit: 32Mi}
          {{- else }}
          secret: {secretName: {{ quote $on.secret }}}
          {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 32Mi}
        {{- with $v.cloudSecret }}
        - name: cloud
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range $v.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
