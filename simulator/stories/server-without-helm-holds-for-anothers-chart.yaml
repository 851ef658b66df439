# An object moves from a file that a server without Helm applies to a failing chart that only the other has.
seed: 1
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- edit: {put: {thing: chart0, into: local.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {spoil-chart: {chart: 0, with: template}}
- deploy: {between-servers: 1s}
- rest
