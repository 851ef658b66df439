# A chart drops an object only under a config that the same deploy removes, and that prune is held.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart0, into: a.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {put: {thing: config0, into: b.yaml}}
- deploy: {}
- rest
- edit: {drop: config0}
- edit: {spoil: {file: b.yaml, with: refused}}
- edit: {make-optional: map0}
- deploy: {}
- rest
