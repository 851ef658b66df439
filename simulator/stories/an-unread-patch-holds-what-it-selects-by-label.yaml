# A patch file that was never read selects by label, and holds all of that kind.
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- edit: {patch: {target: map0, from: b.yaml, by-label: true}}
- edit: {spoil: {file: b.yaml, with: syntax}}
- deploy: {}
- rest
- edit: {change: map0}
- deploy: {}
- pause: 5s
