# A failed deploy goes back, and the operator ends that. The agent is killed at once, and the same files come again.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- edit: {put: {thing: map1, into: b.yaml}}
- heal
- edit: {change: map0}
- edit: {spoil: {file: b.yaml, with: refused}}
- deploy-by-command: {killed-after: 0}
- fault: {server: 0, fault: {kill: {after: 1, death: {power-cut: false, down: 100ms}}}}
- deploy: {}
- pause: 5s
