# A deploy moves and drops objects, and fails. Its command is killed amid the copy, and the power fails.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- edit: {put: {thing: map1, into: a.yaml}}
- edit: {put: {thing: chart0, into: b.yaml}}
- edit: {put: {thing: map2, into: chart0}}
- heal
- edit: {put: {thing: map0, into: c.yaml}}
- edit: {put: {thing: chart0, into: c.yaml}}
- edit: {drop: map1}
- edit: {drop: map2}
- edit: {put: {thing: map3, into: site/d.yaml}}
- edit: {spoil: {file: site/d.yaml, with: unhealthy}}
- deploy-by-command:
    gap: 15s
    killed-after: 2
    faults:
    - [0, {kill: {after: 30, death: {power-cut: true, down: 3s}}}]
