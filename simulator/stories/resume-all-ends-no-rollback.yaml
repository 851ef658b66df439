# `suspend --all` and `resume --all` leave a rollback in force.
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- edit: {change: map0}
- deploy: {}
- rest
- run: {server: 0, command: {rollback: a.yaml}}
- run: {server: 0, command: suspend-all}
- run: {server: 0, command: resume-all}
- pause: 5s
