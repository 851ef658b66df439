# A failed upgrade makes an object. Later failures push that revision out of the history.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart0, into: a.yaml}}
- deploy: {}
- rest
- edit: {put: {thing: map0, into: chart0}}
- edit: {spoil-chart: {chart: 0, with: refused}}
- deploy: {}
- pause: 5s
- edit: {drop: map0}
- deploy: {}
- pause: 25m
