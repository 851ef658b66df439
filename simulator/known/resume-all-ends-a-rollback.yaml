# 1.   put map0 into a.yaml
# 2. Deploy with rsync.
# 3. Let all come to rest.
# 4.   change map0
# 5. Deploy with rsync.
# 6. Let all come to rest.
# 7. On a, run `manifestd rollback a.yaml`.
# 8. On a, run `manifestd suspend --all`.
# 9. On a, run `manifestd resume --all`.
# 10. Let 5s pass.
# RollbackUndone: map0 is back in the form that was rolled back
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
