# A vendor's upgrade fails in one file, while a chart in another drops an object.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart0, into: vendor/u.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {put: {thing: map1, into: vendor/v.yaml}}
- deploy: {}
- rest
- edit: {drop: map0}
- edit: {spoil: {file: vendor/v.yaml, with: refused}}
- deploy: {}
- rest
