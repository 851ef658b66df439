# A superset of k3s's Addon: the same spec, with a status.
# The status is no subresource, so that the inventory, the checksum and the outcome change in one write.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addons.k3s.cattle.io
spec:
  group: k3s.cattle.io
  scope: Namespaced
  names: {kind: Addon, listKind: AddonList, plural: addons, singular: addon}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Source, type: string, jsonPath: .spec.source}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Node, type: string, jsonPath: .status.node, priority: 1}
        - {name: Checksum, type: string, jsonPath: .spec.checksum, priority: 1}
      schema:
        openAPIV3Schema:
          description: One file of a manifests directory, and how applying it went.
          type: object
          properties:
            spec:
              type: object
              properties:
                source: {type: string, description: Where the file is on the node.}
                checksum: {type: string, description: SHA-256 of the content that last applied in full.}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              # One writer: tracking each field would only cost the server time.
              x-kubernetes-map-type: atomic
              properties:
                observedGeneration: {type: integer, format: int64}
                node: {type: string, description: The node that applies the file and repairs its drift.}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
