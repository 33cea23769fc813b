# Written by `make generate`. Do not edit.
---
webhooks:
  workloads:
    name: workloads.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
      - podtemplates
      - replicationcontrollers
      scope: '*'
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - replicasets
      - deployments
      - statefulsets
      - daemonsets
      scope: '*'
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobs
      - cronjobs
      scope: '*'
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - controllerrevisions
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: 'request.kind.kind == ''ControllerRevision'' ? !(request.userInfo.username in ["system:serviceaccount:kube-system:statefulset-controller",
        "system:serviceaccount:kube-system:daemon-set-controller", "system:kube-controller-manager"]) : [request.kind.kind
        == ''Pod'' ? object : request.kind.kind == ''PodTemplate'' ? object.template : request.kind.kind == ''CronJob''
        ? object.spec.jobTemplate.spec.template : object.spec.template].exists(pod, has(pod.spec.affinity) || has(pod.spec.topologySpreadConstraints)
        || has(pod.spec.nodeSelector) && pod.spec.nodeSelector.exists(key, key.contains(''/'') && !(key in ["kubernetes.io/hostname",
        "topology.kubernetes.io/zone", "topology.kubernetes.io/region", "node.kubernetes.io/instance-type"]) && !(key +
        ''='' + pod.spec.nodeSelector[key] in ["kubernetes.io/os=linux", "kubernetes.io/os=windows", "kubernetes.io/arch=amd64",
        "kubernetes.io/arch=arm64"])) || request.kind.kind == ''StatefulSet'' && (has(pod.spec.tolerations) || has(pod.spec.nodeSelector))
        || request.kind.kind != ''DaemonSet'' && (request.kind.kind != ''Pod'' || !has(object.metadata.ownerReferences))
        && has(pod.spec.tolerations) && pod.spec.tolerations.exists(t, (!has(t.key) || t.key == ''node.kubernetes.io/unschedulable'')
        && (!has(t.effect) || t.effect == ''NoSchedule'')) || has(pod.metadata) && has(pod.metadata.annotations) && ["scheduler.alpha.kubernetes.io/affinity"].exists(key,
        key in pod.metadata.annotations))'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  volumes:
    name: volumes.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - persistentvolumes
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: has(object.spec.nodeAffinity) || has(object.metadata.labels) && ["topology.kubernetes.io/zone", "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"].exists(key, key in object.metadata.labels)
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  custom-resources:
    name: custom-resources.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - argoproj.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rollouts
      - experiments
      - analysistemplates
      - clusteranalysistemplates
      - workflows
      - workflowtemplates
      - clusterworkflowtemplates
      - cronworkflows
      scope: '*'
    - apiGroups:
      - monitoring.coreos.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - prometheuses
      - prometheusagents
      - alertmanagers
      - thanosrulers
      scope: '*'
    - apiGroups:
      - kafka.strimzi.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - kafkas
      - kafkanodepools
      - kafkabridges
      - kafkamirrormaker2s
      - kafkaconnects
      scope: '*'
    - apiGroups:
      - postgresql.cnpg.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusters
      - poolers
      scope: '*'
    - apiGroups:
      - elasticsearch.k8s.elastic.co
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - elasticsearches
      scope: '*'
    - apiGroups:
      - kibana.k8s.elastic.co
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - kibanas
      scope: '*'
    - apiGroups:
      - beat.k8s.elastic.co
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - beats
      scope: '*'
    - apiGroups:
      - serving.knative.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - services
      scope: '*'
    - apiGroups:
      - kubevirt.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - virtualmachines
      - virtualmachineinstances
      - kubevirts
      scope: '*'
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      scope: '*'
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
      - scheduledsparkapplications
      scope: '*'
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pytorchjobs
      - tfjobs
      - mpijobs
      - notebooks
      scope: '*'
    - apiGroups:
      - serving.kserve.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - inferenceservices
      - servingruntimes
      - clusterservingruntimes
      scope: '*'
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
      scope: '*'
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
      scope: '*'
    - apiGroups:
      - keda.sh
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - scaledjobs
      scope: '*'
    - apiGroups:
      - tekton.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - taskruns
      - pipelineruns
      scope: '*'
    - apiGroups:
      - apps.kruise.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clonesets
      - statefulsets
      - daemonsets
      - broadcastjobs
      - uniteddeployments
      - workloadspreads
      scope: '*'
    - apiGroups:
      - ceph.rook.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cephclusters
      - cephfilesystems
      - cephobjectstores
      scope: '*'
    - apiGroups:
      - scylla.scylladb.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - scyllaclusters
      scope: '*'
    - apiGroups:
      - acid.zalan.do
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - postgresqls
      scope: '*'
    - apiGroups:
      - rabbitmq.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rabbitmqclusters
      scope: '*'
    - apiGroups:
      - pxc.percona.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - perconaxtradbclusters
      scope: '*'
    - apiGroups:
      - pgv2.percona.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - perconapgclusters
      scope: '*'
    - apiGroups:
      - postgres-operator.crunchydata.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - postgresclusters
      scope: '*'
    - apiGroups:
      - clickhouse.altinity.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clickhouseinstallations
      scope: '*'
    - apiGroups:
      - clickhouse-keeper.altinity.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clickhousekeeperinstallations
      scope: '*'
    - apiGroups:
      - opentelemetry.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - opentelemetrycollectors
      scope: '*'
    - apiGroups:
      - cert-manager.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterissuers
      - issuers
      scope: '*'
    - apiGroups:
      - operators.coreos.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterserviceversions
      - subscriptions
      scope: '*'
    - apiGroups:
      - actions.github.com
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - autoscalingrunnersets
      scope: '*'
    - apiGroups:
      - flink.apache.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - flinkdeployments
      scope: '*'
    - apiGroups:
      - gateway.envoyproxy.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - envoyproxies
      scope: '*'
    - apiGroups:
      - minio.min.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - tenants
      scope: '*'
    - apiGroups:
      - k8s.keycloak.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - keycloaks
      scope: '*'
    - apiGroups:
      - grafana.integreatly.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - grafanas
      scope: '*'
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodepools
      scope: '*'
    namespaceSelector: {}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  anti-affinity-all-namespaces:
    name: anti-affinity-all-namespaces.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
      - podtemplates
      - replicationcontrollers
      scope: '*'
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - replicasets
      - deployments
      - statefulsets
      - daemonsets
      scope: '*'
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobs
      - cronjobs
      scope: '*'
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - controllerrevisions
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: ''
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 3
  forecast-workloads:
    name: forecast-workloads.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
      - replicationcontrollers
      scope: '*'
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - replicasets
      - deployments
      - statefulsets
      - daemonsets
      scope: '*'
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobs
      - cronjobs
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: '!(request.kind.kind in ["Pod", "ReplicaSet", "Job", "PersistentVolumeClaim", "PodDisruptionBudget"] &&
        has(object.metadata.ownerReferences)) && !(request.userInfo.username.startsWith(''system:serviceaccount:kube-system:'')
        && request.userInfo.username.endsWith(''-controller'') || request.userInfo.username in ["system:apiserver", "system:cloud-controller-manager",
        "system:kube-controller-manager", "system:kube-scheduler", "system:serviceaccount:kube-system:cloud-controller-manager",
        "system:serviceaccount:kube-system:cloud-provider", "system:serviceaccount:kube-system:generic-garbage-collector",
        "system:serviceaccount:kube-system:persistent-volume-binder", "system:serviceaccount:kube-system:pod-garbage-collector"]
        || has(request.userInfo.groups) && ''system:nodes'' in request.userInfo.groups) && (request.operation == ''CREATE''
        || request.kind.kind != ''Pod'' && object.spec != oldObject.spec) && ![request.kind.kind == ''Pod'' ? object : request.kind.kind
        == ''PodTemplate'' ? object.template : request.kind.kind == ''CronJob'' ? object.spec.jobTemplate.spec.template
        : object.spec.template].exists(pod, has(pod.spec.affinity) || has(pod.spec.topologySpreadConstraints) || has(pod.spec.nodeSelector)
        && pod.spec.nodeSelector.exists(key, key.contains(''/'') && !(key in ["kubernetes.io/hostname", "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region", "node.kubernetes.io/instance-type"]) && !(key + ''='' + pod.spec.nodeSelector[key]
        in ["kubernetes.io/os=linux", "kubernetes.io/os=windows", "kubernetes.io/arch=amd64", "kubernetes.io/arch=arm64"]))
        || request.kind.kind == ''StatefulSet'' && (has(pod.spec.tolerations) || has(pod.spec.nodeSelector)) || request.kind.kind
        != ''DaemonSet'' && (request.kind.kind != ''Pod'' || !has(object.metadata.ownerReferences)) && has(pod.spec.tolerations)
        && pod.spec.tolerations.exists(t, (!has(t.key) || t.key == ''node.kubernetes.io/unschedulable'') && (!has(t.effect)
        || t.effect == ''NoSchedule'')) || has(pod.metadata) && has(pod.metadata.annotations) && ["scheduler.alpha.kubernetes.io/affinity"].exists(key,
        key in pod.metadata.annotations))'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  forecast-changes:
    name: forecast-changes.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - persistentvolumeclaims
      scope: '*'
    - apiGroups:
      - policy
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - poddisruptionbudgets
      scope: '*'
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - resourcequotas
      scope: '*'
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - limitranges
      scope: '*'
    - apiGroups:
      - scheduling.k8s.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - priorityclasses
      scope: '*'
    - apiGroups:
      - node.k8s.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      - DELETE
      resources:
      - runtimeclasses
      scope: '*'
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - storageclasses
      scope: '*'
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - nodepools
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: '!(request.userInfo.username.startsWith(''system:serviceaccount:kube-system:'') && request.userInfo.username.endsWith(''-controller'')
        || request.userInfo.username in ["system:apiserver", "system:cloud-controller-manager", "system:kube-controller-manager",
        "system:kube-scheduler", "system:serviceaccount:kube-system:cloud-controller-manager", "system:serviceaccount:kube-system:cloud-provider",
        "system:serviceaccount:kube-system:generic-garbage-collector", "system:serviceaccount:kube-system:persistent-volume-binder",
        "system:serviceaccount:kube-system:pod-garbage-collector"] || has(request.userInfo.groups) && ''system:nodes'' in
        request.userInfo.groups) && (request.operation == ''DELETE'' || !(request.kind.kind in ["Pod", "ReplicaSet", "Job",
        "PersistentVolumeClaim", "PodDisruptionBudget"] && has(object.metadata.ownerReferences)) && (request.operation ==
        ''CREATE'' || object.?spec != oldObject.?spec || object.?scheduling != oldObject.?scheduling || object.?overhead
        != oldObject.?overhead))'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  forecast-nodes:
    name: forecast-nodes.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /validate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - nodes
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: '!(request.userInfo.username.startsWith(''system:serviceaccount:kube-system:'') && request.userInfo.username.endsWith(''-controller'')
        || request.userInfo.username in ["system:apiserver", "system:cloud-controller-manager", "system:kube-controller-manager",
        "system:kube-scheduler", "system:serviceaccount:kube-system:cloud-controller-manager", "system:serviceaccount:kube-system:cloud-provider",
        "system:serviceaccount:kube-system:generic-garbage-collector", "system:serviceaccount:kube-system:persistent-volume-binder",
        "system:serviceaccount:kube-system:pod-garbage-collector"] || has(request.userInfo.groups) && ''system:nodes'' in
        request.userInfo.groups) && (object.metadata.?labels != oldObject.metadata.?labels || object.?spec.?taints != oldObject.?spec.?taints
        || object.?spec.?unschedulable.orValue(false) && !oldObject.?spec.?unschedulable.orValue(false))'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  volume-updates:
    name: volume-updates.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /mutate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - persistentvolumes
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: 'request.operation == ''UPDATE'' ? has(oldObject.spec.nodeAffinity) && (!has(object.spec.nodeAffinity)
        || object.spec.nodeAffinity != oldObject.spec.nodeAffinity) : ((has(object.metadata.labels) && ["topology.kubernetes.io/zone",
        "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"].exists(key,
        key in object.metadata.labels) || has(object.spec.awsElasticBlockStore) || has(object.spec.gcePersistentDisk) ||
        has(object.spec.azureDisk) || has(object.spec.cinder) || has(object.spec.vsphereVolume) || has(object.spec.csi)
        && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle) && object.spec.csi.driver in ["ebs.csi.aws.com",
        "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org", "csi.vsphere.vmware.com", "ebs.csi.eks.amazonaws.com"]
        && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes) && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key,
        key in object.spec.csi.volumeAttributes))) && !(has(object.spec.nodeAffinity) && (has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
        && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes) || !has(object.spec.csi)
        && has(object.metadata.annotations) && ["pv.kubernetes.io/provisioned-by"].exists(key, key in object.metadata.annotations)
        && has(object.spec.claimRef) && has(object.spec.claimRef.uid)) || has(object.spec.csi) && has(object.spec.csi.driver)
        && has(object.spec.csi.volumeHandle) && object.spec.csi.driver == ''ebs.csi.aws.com'' && object.spec.csi.volumeHandle.startsWith(''local-ebs://'')
        || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle) && object.spec.csi.driver
        == ''csi.vsphere.vmware.com'' && object.spec.csi.volumeHandle.startsWith(''file:''))) && !(!has(object.spec.local)
        && [object.metadata.?labels[?''topology.kubernetes.io/zone''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/zone''].orValue('''')).split(''__'').filter(name,
        name != '''').filter(name, !(name.matches(''^[0-9]+$'') && (has(object.spec.azureDisk) || has(object.spec.azureFile)
        || object.spec.?csi.?driver.orValue('''').endsWith(''.csi.azure.com''))))].exists(zones, [size(zones) == 0 && size(object.metadata.?labels[?''topology.kubernetes.io/region''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/region''].orValue('''')).split(''__'').filter(name,
        name != '''')) > 0 ? {''word'': dyn(''region''), ''names'': dyn(object.metadata.?labels[?''topology.kubernetes.io/region''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/region''].orValue('''')).split(''__'').filter(name,
        name != ''''))} : {''word'': dyn(''zone''), ''names'': dyn(zones)}].exists(place, (size(place.names) > 0 || %(lookedUp)s)
        && (size(object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([])) == 0 || object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
        size(term.?matchExpressions.orValue([])) + size(term.?matchFields.orValue([])) > 0 && !term.?matchExpressions.orValue([]).exists(e,
        e.?operator.orValue('''') == ''In'' && has(e.key) && has(e.values) && (e.key == ''kubernetes.io/hostname'' ? size(e.values)
        == 1 : (e.key.matches(''[/-]'' + place.word + ''$'') || e.key.startsWith(''topology.csi.vmware.com/'')) && (size(place.names)
        == 0 || e.values.all(value, value in place.names)))))))))'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
  volume-affinity:
    name: volume-affinity.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /mutate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - persistentvolumes
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: '((has(object.metadata.labels) && ["topology.kubernetes.io/zone", "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region"].exists(key, key in object.metadata.labels) || has(object.spec.awsElasticBlockStore)
        || has(object.spec.gcePersistentDisk) || has(object.spec.azureDisk) || has(object.spec.cinder) || has(object.spec.vsphereVolume)
        || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle) && object.spec.csi.driver
        in ["ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org", "csi.vsphere.vmware.com",
        "ebs.csi.eks.amazonaws.com"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes) && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key,
        key in object.spec.csi.volumeAttributes))) && !(has(object.spec.nodeAffinity) && (has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
        && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes) || !has(object.spec.csi)
        && has(object.metadata.annotations) && ["pv.kubernetes.io/provisioned-by"].exists(key, key in object.metadata.annotations)
        && has(object.spec.claimRef) && has(object.spec.claimRef.uid)) || has(object.spec.csi) && has(object.spec.csi.driver)
        && has(object.spec.csi.volumeHandle) && object.spec.csi.driver == ''ebs.csi.aws.com'' && object.spec.csi.volumeHandle.startsWith(''local-ebs://'')
        || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle) && object.spec.csi.driver
        == ''csi.vsphere.vmware.com'' && object.spec.csi.volumeHandle.startsWith(''file:''))) && (!has(object.spec.local)
        && [object.metadata.?labels[?''topology.kubernetes.io/zone''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/zone''].orValue('''')).split(''__'').filter(name,
        name != '''').filter(name, !(name.matches(''^[0-9]+$'') && (has(object.spec.azureDisk) || has(object.spec.azureFile)
        || object.spec.?csi.?driver.orValue('''').endsWith(''.csi.azure.com''))))].exists(zones, [size(zones) == 0 && size(object.metadata.?labels[?''topology.kubernetes.io/region''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/region''].orValue('''')).split(''__'').filter(name,
        name != '''')) > 0 ? {''word'': dyn(''region''), ''names'': dyn(object.metadata.?labels[?''topology.kubernetes.io/region''].orValue(object.metadata.?labels[?''failure-domain.beta.kubernetes.io/region''].orValue('''')).split(''__'').filter(name,
        name != ''''))} : {''word'': dyn(''zone''), ''names'': dyn(zones)}].exists(place, (size(place.names) > 0 || %(lookedUp)s)
        && (size(object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([])) == 0 || object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
        size(term.?matchExpressions.orValue([])) + size(term.?matchFields.orValue([])) > 0 && !term.?matchExpressions.orValue([]).exists(e,
        e.?operator.orValue('''') == ''In'' && has(e.key) && has(e.values) && (e.key == ''kubernetes.io/hostname'' ? size(e.values)
        == 1 : (e.key.matches(''[/-]'' + place.word + ''$'') || e.key.startsWith(''topology.csi.vmware.com/'')) && (size(place.names)
        == 0 || e.values.all(value, value in place.names)))))))))'
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
  zone-spread:
    name: zone-spread.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /mutate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - persistentvolumeclaims
      scope: '*'
    namespaceSelector: {}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  claim-updates:
    name: claim-updates.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /mutate
        port: 8443
    rules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - persistentvolumeclaims
      scope: '*'
    namespaceSelector: {}
    matchConditions:
    - name: has-something-to-check
      expression: has(oldObject.metadata.annotations) && ["berth.internal/zone"].exists(key, key in oldObject.metadata.annotations)
        && has(oldObject.spec.selector) && (!has(object.spec.selector) || object.spec.selector != oldObject.spec.selector)
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
  attach-limits:
    name: attach-limits.berth.internal
    admissionReviewVersions:
    - v1
    - v1beta1
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        path: /mutate
        port: 8443
    rules:
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - csinodes
      scope: '*'
    namespaceSelector: {}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
allNamespaces:
  rule: anti-affinity-all-namespaces
  addedKeys: '[request.kind.kind == ''ControllerRevision'' ? (has(dyn(object).data) && type(dyn(object).data) == map &&
    has(dyn(object).data.spec) && type(dyn(object).data.spec) == map && has(dyn(object).data.spec.template) && type(dyn(object).data.spec.template)
    == map && has(dyn(object).data.spec.template.spec) && type(dyn(object).data.spec.template.spec) == map && has(dyn(object).data.spec.template.spec.affinity)
    && type(dyn(object).data.spec.template.spec.affinity) == map && has(dyn(object).data.spec.template.spec.affinity.podAntiAffinity)
    && type(dyn(object).data.spec.template.spec.affinity.podAntiAffinity) == map && has(dyn(object).data.spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution)
    && type(dyn(object).data.spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution)
    == list ? dyn(object).data.spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution
    : []) : (request.kind.kind == ''Pod'' ? dyn(object) : request.kind.kind == ''PodTemplate'' ? dyn(object).template :
    request.kind.kind == ''CronJob'' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template).?spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.orValue([])].map(terms,
    [request.operation == ''UPDATE'' ? (request.kind.kind == ''Pod'' ? dyn(oldObject) : request.kind.kind == ''PodTemplate''
    ? dyn(oldObject).template : request.kind.kind == ''CronJob'' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template).?spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.orValue([])
    : []].map(oldTerms, terms == oldTerms && !(request.kind.kind == ''ControllerRevision'') || %(warnsControllers)s && request.operation
    == ''CREATE'' && request.kind.kind in {"system:serviceaccount:kube-system:replicaset-controller": ["Pod"], "system:serviceaccount:kube-system:replication-controller":
    ["Pod"], "system:serviceaccount:kube-system:statefulset-controller": ["Pod"], "system:serviceaccount:kube-system:daemon-set-controller":
    ["Pod"], "system:serviceaccount:kube-system:job-controller": ["Pod"], "system:serviceaccount:kube-system:deployment-controller":
    ["ReplicaSet"], "system:serviceaccount:kube-system:cronjob-controller": ["Job"], "system:kube-controller-manager": ["Pod",
    "ReplicaSet", "Job"]}[?request.userInfo.username].orValue([]) || request.kind.kind == ''ControllerRevision'' && request.userInfo.username
    in ["system:serviceaccount:kube-system:statefulset-controller", "system:serviceaccount:kube-system:daemon-set-controller",
    "system:kube-controller-manager"] || %(exemptions)s.exists(e, (e.namespaces == '''' || request.namespace.matches(e.namespaces))
    && (e.users + e.groups == '''' || e.users != '''' && request.userInfo.username.matches(e.users) || e.groups != ''''
    && request.userInfo.?groups.orValue([]).exists(g, g.matches(e.groups)))) ? [] : request.kind.kind == ''ControllerRevision''
    && has(dyn(object).data) && type(dyn(object).data) == map && dyn(object).data.exists(k0, k0.matches(''(?i)^spec$'')
    && type(dyn(object).data[k0]) == map && dyn(object).data[k0].exists(k1, k1.matches(''(?i)^template$'') && type(dyn(object).data[k0][k1])
    == map && dyn(object).data[k0][k1].exists(k2, k2.matches(''(?i)^spec$'') && type(dyn(object).data[k0][k1][k2]) == map
    && dyn(object).data[k0][k1][k2].exists(k3, k3.matches(''(?i)^affinity$'') && type(dyn(object).data[k0][k1][k2][k3])
    == map && dyn(object).data[k0][k1][k2][k3].exists(k4, k4.matches(''(?i)^podAntiAffinity$'') && type(dyn(object).data[k0][k1][k2][k3][k4])
    == map && dyn(object).data[k0][k1][k2][k3][k4].exists(k5, k5.matches(''(?i)^requiredDuringSchedulingIgnoredDuringExecution$'')
    && type(dyn(object).data[k0][k1][k2][k3][k4][k5]) == list && dyn(object).data[k0][k1][k2][k3][k4][k5].exists(t, [k0,
    k1, k2, k3, k4, k5] != ["spec", "template", "spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"]
    || (has(t.namespaceSelector) && t.namespaceSelector != null ? [t, t.namespaceSelector] + t.namespaceSelector.?matchExpressions.orValue([])
    : [t]).exists(part, part.exists(k, k.matches(''(?i)^(topologyKey|labelSelector|namespaceSelector|matchLabels|matchExpressions|key|operator)$'')
    && !(k in ["topologyKey", "labelSelector", "namespaceSelector", "matchLabels", "matchExpressions", "key", "operator"]))))))))))
    ? [dyn(''a misspelt key'')] : [terms.filter(t, has(t.namespaceSelector) && t.namespaceSelector != null && has(t.labelSelector)
    && !(t.topologyKey in %(nodeKeys)s) && size(t.namespaceSelector.?matchLabels.orValue({})) == 0 && t.namespaceSelector.?matchExpressions.orValue([]).all(e,
    e.operator == ''NotIn'' || e.operator == (e.key == ''kubernetes.io/metadata.name'' ? ''Exists'' : ''DoesNotExist''))).map(t,
    t.topologyKey)].map(keys, [oldTerms.filter(t, has(t.namespaceSelector) && t.namespaceSelector != null && has(t.labelSelector)
    && !(t.topologyKey in %(nodeKeys)s) && size(t.namespaceSelector.?matchLabels.orValue({})) == 0 && t.namespaceSelector.?matchExpressions.orValue([]).all(e,
    e.operator == ''NotIn'' || e.operator == (e.key == ''kubernetes.io/metadata.name'' ? ''Exists'' : ''DoesNotExist''))).map(t,
    t.topologyKey)].map(oldKeys, keys == oldKeys ? [] : keys.filter(k, !(k in oldKeys) || size(keys.filter(o, o == k)) >
    size(oldKeys.filter(o, o == k))))[0])[0])[0])[0]'
  labelTests:
    In: '%(key)s in namespaceObject.metadata.labels && namespaceObject.metadata.labels[%(key)s] in %(values)s'
    NotIn: '!(%(key)s in namespaceObject.metadata.labels && namespaceObject.metadata.labels[%(key)s] in %(values)s)'
    Exists: '%(key)s in namespaceObject.metadata.labels'
    DoesNotExist: '!(%(key)s in namespaceObject.metadata.labels)'
  opposite:
    In: NotIn
    NotIn: In
    Exists: DoesNotExist
    DoesNotExist: Exists
  mostWebhooks: 20
  tooManyWebhooks: the exemptions' namespaceSelectors would need more than 20 webhooks. Join some selectors, or set the
    anti-affinity failure policy to Ignore and add the backstop
  globToken: (?s)\[(?:!?\]|![^\]]|[^!\]])[^\]]*\]|.
  strictness:
    'off': 0
    exempt: 1
    audit: 2
    warning: 3
    error: 4
lookedUp:
  aws: has(object.spec.awsElasticBlockStore) || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)
    && object.spec.csi.driver in ["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
    && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes))
  gce: has(object.spec.gcePersistentDisk) || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)
    && object.spec.csi.driver in ["pd.csi.storage.gke.io"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
    && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes))
  azure: has(object.spec.azureDisk) || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)
    && object.spec.csi.driver in ["disk.csi.azure.com"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
    && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes))
  openstack: has(object.spec.cinder) || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)
    && object.spec.csi.driver in ["cinder.csi.openstack.org"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
    && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes))
  vsphere: has(object.spec.vsphereVolume) || has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)
    && object.spec.csi.driver in ["csi.vsphere.vmware.com"] && !(has(object.spec.csi) && has(object.spec.csi.volumeAttributes)
    && ["storage.kubernetes.io/csiProvisionerIdentity"].exists(key, key in object.spec.csi.volumeAttributes))
rbac:
  inject:
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    resourceNames:
    - berth
    verbs:
    - get
    - list
    - watch
    - update
  secret:
  - apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - create
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - berth-tls
    verbs:
    - get
    - update
  nodes:
  - apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
  namespaces:
  - apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
  limitsConfigMap:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - berth-volume-limits
    verbs:
    - get
    - list
    - watch
  zoneSpread:
  - apiGroups:
    - ''
    resources:
    - nodes
    - persistentvolumes
    - persistentvolumeclaims
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csinodes
    verbs:
    - get
    - list
    - watch
  forecast:
  - apiGroups:
    - ''
    resources:
    - namespaces
    - nodes
    - pods
    - limitranges
    - persistentvolumes
    - persistentvolumeclaims
    - resourcequotas
    verbs:
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csinodes
    - csidrivers
    - csistoragecapacities
    - volumeattachments
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.k8s.aws
    resources:
    - ec2nodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - eks.amazonaws.com
    resources:
    - nodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.azure.com
    resources:
    - aksnodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - autoscaling
    resources:
    - horizontalpodautoscalers
    verbs:
    - list
    - watch
  - apiGroups:
    - keda.sh
    resources:
    - scaledobjects
    verbs:
    - list
    - watch
  - apiGroups:
    - autoscaling.k8s.io
    resources:
    - verticalpodautoscalers
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - cluster-autoscaler-status
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - get
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - get
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - deployments/scale
    - statefulsets/scale
    - replicasets/scale
    verbs:
    - get
monitor:
  rules:
  - apiGroups:
    - ''
    resources:
    - namespaces
    - nodes
    - pods
    - limitranges
    - persistentvolumes
    - persistentvolumeclaims
    - resourcequotas
    - replicationcontrollers
    - podtemplates
    verbs:
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csinodes
    - csidrivers
    - csistoragecapacities
    - volumeattachments
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.k8s.aws
    resources:
    - ec2nodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - eks.amazonaws.com
    resources:
    - nodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.azure.com
    resources:
    - aksnodeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - autoscaling
    resources:
    - horizontalpodautoscalers
    verbs:
    - list
    - watch
  - apiGroups:
    - keda.sh
    resources:
    - scaledobjects
    - scaledjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - autoscaling.k8s.io
    resources:
    - verticalpodautoscalers
    verbs:
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - clusterqueues
    - resourceflavors
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    - validatingadmissionpolicies
    - validatingadmissionpolicybindings
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    - deployments
    - statefulsets
    - daemonsets
    verbs:
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - cluster-autoscaler-status
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
    - get
    - update
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 4Gi
backstop:
  actions:
    error: Deny
    warning: Warn
    audit: Audit
  resourceRules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - pods
    - podtemplates
    - replicationcontrollers
    scope: '*'
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - replicasets
    - deployments
    - statefulsets
    - daemonsets
    scope: '*'
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    - cronjobs
    scope: '*'
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - controllerrevisions
    scope: '*'
  validations:
  - expression: size(variables.added) == 0
    messageExpression: '''[anti-affinity-all-namespaces] required anti-affinity on "'' + string(variables.added[0]) + ''"
      repels pods of all namespaces. Fix: Remove namespaceSelector to mean your own namespace, name the namespaces, or make
      the term preferred.'' + variables.help'
    reason: Forbidden
