# A restart that prunes at once must know that a release has a resource of the dropped CRD.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: crd, into: a.yaml}}
- edit: {put: {thing: chart0, into: b.yaml}}
- edit: {put: {thing: widget0, into: chart0}}
- deploy: {}
- rest
- edit: {drop: crd}
- deploy: {}
- rest
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
- run: {server: 0, command: once}
