# The built-in kinds. A schema is written as in a CRD, and has only what the model acts on.
# An object with `type: object` has no fields but those listed. Without a type, it may have any.
metadata:
  type: object
  properties:
    name: &string {type: string}
    generateName: *string
    namespace: *string
    uid: *string
    resourceVersion: *string
    generation: {}
    creationTimestamp: {}
    deletionTimestamp: {}
    deletionGracePeriodSeconds: {}
    managedFields: {}
    labels: &strings {type: object, additionalProperties: *string}
    annotations: *strings
    finalizers: {type: array, x-kubernetes-list-type: set}
    ownerReferences:
      type: array
      x-kubernetes-list-map-keys: [uid]
      items: &atomic {x-kubernetes-map-type: atomic}
kinds:
  - apiVersion: v1
    kind: Namespace
    plural: namespaces
    cluster: true
    fields:
      spec: {}
      status: &status {properties: {conditions: {x-kubernetes-list-map-keys: [type]}}}
  - {apiVersion: v1, kind: ConfigMap, plural: configmaps, fields: {data: *strings, binaryData: *strings, immutable: {}}}
  - apiVersion: v1
    kind: Secret
    plural: secrets
    fields: {data: *strings, stringData: *strings, immutable: {}, type: {default: Opaque}}
  - apiVersion: v1
    kind: Service
    plural: services
    fields:
      spec:
        default: {}
        properties:
          type: {default: ClusterIP}
          selector: *atomic
          ports:
            x-kubernetes-list-map-keys: [port, protocol]
            items: {properties: {port: {type: integer}, protocol: {default: TCP}}}
      status: *status
  - {apiVersion: v1, kind: ServiceAccount, plural: serviceaccounts}
  - {apiVersion: v1, kind: Event, plural: events}
  - {apiVersion: v1, kind: Node, plural: nodes, cluster: true, fields: {spec: {}, status: *status}}
  - apiVersion: v1
    kind: Pod
    plural: pods
    generation: true
    fields:
      spec: &pod {properties: {containers: {x-kubernetes-list-map-keys: [name]}}}
      status: *status
  - {apiVersion: v1, kind: PersistentVolumeClaim, plural: persistentvolumeclaims, fields: {spec: {}, status: *status}}
  - apiVersion: apps/v1
    kind: Deployment
    plural: deployments
    generation: true
    fields: &replicated
      spec:
        properties:
          replicas: {type: integer, default: 1}
          selector: *atomic
          template: &template {properties: {spec: *pod}}
      status: *status
  - {apiVersion: apps/v1, kind: ReplicaSet, plural: replicasets, generation: true, fields: *replicated}
  - {apiVersion: batch/v1, kind: Job, plural: jobs, generation: true, fields: {spec: {properties: {template: *template}}, status: {}}}
  - {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, plural: horizontalpodautoscalers, fields: {spec: {}, status: {}}}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, plural: leases, fields: {spec: {}}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, plural: clusterroles, cluster: true}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, plural: clusterrolebindings, cluster: true}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    plural: customresourcedefinitions
    cluster: true
    generation: true
    fields:
      spec: {default: {}, properties: {conversion: {default: {strategy: None}}, names: {default: {}}}}
      status: *status
  - {apiVersion: apiregistration.k8s.io/v1, kind: APIService, plural: apiservices, cluster: true, fields: {spec: {}, status: *status}}
