seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: map1, into: a.yaml}}
- deploy: {}
- rest
- fault: {server: 0, fault: {blunder: map1}}
