# A custom resource above the definition of its kind. It is applied as soon as the kind is served.
apiVersion: example.manifestd.io/v1
kind: Greeting
metadata:
  name: morning
  namespace: hello
spec:
  text: Good morning
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.example.manifestd.io
spec:
  group: example.manifestd.io
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Text, type: string, jsonPath: .spec.text}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                text: {type: string}
