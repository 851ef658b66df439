# A file with depends-on is copied before the file that it depends on, and waits for the commit.
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- edit: {put: {thing: map1, into: b.yaml}}
- edit: {depend: {file: a.yaml, on: b.yaml}}
- deploy: {}
- rest
- edit: {change: map0}
- edit: {spoil: {file: b.yaml, with: refused}}
- deploy: {gap: 1s}
- pause: 5s
