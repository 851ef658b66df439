# An object moves into a static archive, whose change no watch reports.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart2, into: a.yaml}}
- edit: {put: {thing: map0, into: b.yaml}}
- deploy: {}
- rest
- pause: 12s
- edit: {put: {thing: map0, into: chart2}}
- deploy: {}
- rest
