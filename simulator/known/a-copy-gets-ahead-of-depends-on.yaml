# 1.   put map0 into a.yaml
# 2.   put map1 into b.yaml
# 3.   make a.yaml depend on b.yaml
# 4. Deploy with rsync.
# 5. Let all come to rest.
# 6.   change map0
# 7.   give b.yaml an object that the server refuses
# 8. Deploy with rsync, 1s between files.
# AheadOfDependency: map0 is written, though its file depends on one that fails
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
