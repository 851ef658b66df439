# A file with `on-failure: rollback` does not become healthy, while its chart drops an object.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart0, into: a.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {guard: a.yaml}
- deploy: {}
- rest
- edit: {drop: map0}
- edit: {spoil: {file: a.yaml, with: unhealthy}}
- deploy: {}
- rest
