# Accepts every HelmChartConfig that helm-controller's CRD accepts. failurePolicy has no default here,
# so a config that only carries values leaves its chart's policy alone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmchartconfigs.helm.cattle.io
spec:
  group: helm.cattle.io
  scope: Namespaced
  names:
    kind: HelmChartConfig
    listKind: HelmChartConfigList
    plural: helmchartconfigs
    singular: helmchartconfig
    shortNames: [hcc]
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Overrides for the HelmChart of the same name and namespace.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                valuesContent:
                  description: Values as YAML text.
                  type: string
                values:
                  description: Values as a structure. They override valuesContent.
                  x-kubernetes-preserve-unknown-fields: true
                valuesSecrets:
                  description: Secrets in this namespace that hold values. They override values.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      keys:
                        description: The keys to read, lowest precedence first.
                        type: array
                        items:
                          type: string
                      ignoreUpdates:
                        description: The Secret is optional, and a change to it causes no upgrade.
                        type: boolean
                failurePolicy:
                  description: >-
                    What follows a failure. abort waits for an edit; retry tries again in place; reinstall,
                    the default, first uninstalls a release that has never worked and otherwise acts as retry.
                  type: string
                  enum: [abort, reinstall, retry]
                serverSide:
                  description: Whether Helm 4 applies server-side. auto keeps the method of the release.
                  type: string
                  enum: ["true", "false", auto]
                forceConflicts:
                  description: Whether a server-side apply takes fields from other managers. It does unless this is false.
                  type: boolean
