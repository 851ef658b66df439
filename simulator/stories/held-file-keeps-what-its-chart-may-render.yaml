# An object moves into a new chart, whose file is held by a Patch that cannot be read.
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- edit: {put: {thing: map1, into: c.yaml}}
- deploy: {}
- rest
- edit: {patch: {target: map1, from: b.yaml, by-label: false}}
- edit: {spoil: {file: b.yaml, with: syntax}}
- deploy: {}
- rest
- edit: {put: {thing: chart3, into: c.yaml}}
- edit: {change: map1}
- edit: {put: {thing: map0, into: chart3}}
- deploy: {}
- rest
