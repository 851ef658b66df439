# `prune` on a failing chart must not lift the holds of a later upgrade.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart0, into: a.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {put: {thing: map1, into: chart0}}
- deploy: {}
- rest
- edit: {put: {thing: map0, into: b.yaml}}
- edit: {spoil: {file: b.yaml, with: syntax}}
- deploy: {}
- rest
- edit: {spoil-chart: {chart: 0, with: template}}
- deploy: {}
- rest
- run: {server: 0, command: {prune: chart0}}
- edit: {mend-chart: 0}
- edit: {put: {thing: map1, into: c.yaml}}
- edit: {spoil: {file: c.yaml, with: syntax}}
- deploy: {}
- rest
