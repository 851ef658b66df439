# A server is down during one deploy, and starts with those files while the next is rolling.
seed: 1
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- fault: {server: 1, fault: {stop: {down: 30s}}}
- pause: 1s
- edit: {change: map0}
- deploy: {}
- pause: 20s
- edit: {put: {thing: map1, into: a.yaml}}
- deploy: {between-servers: 40s}
