# 1.   put map0 into a.yaml
# 2. Deploy with rsync.
# 3. Let all come to rest.
# 4.   patch map0 from b.yaml, by label
# 5.   give b.yaml a syntax error
# 6. Deploy with rsync.
# 7. Let all come to rest.
# 8.   change map0
# 9. Deploy with rsync.
# 10. Let 5s pass.
# Unpatched: map0 is written without its Patch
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
