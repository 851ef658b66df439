# An object moves from a static archive to a file, which is copied later.
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart2, into: a.yaml}}
- edit: {put: {thing: map0, into: chart2}}
- edit: {put: {thing: map1, into: c.yaml}}
- deploy: {}
- rest
- pause: 9s
- edit: {put: {thing: map0, into: c.yaml}}
- edit: {drop: chart0}
- edit: {put: {thing: map2, into: b.yaml}}
- edit: {change: map1}
- deploy: {gap: 7s, in-place: true}
