# Servers: 2, with --on-file-removal keep
#   1.   put map5 into c.yaml
#   2. Deploy with rsync.
#   3.   give c.yaml an object that the server refuses
#   4.   put map3 into c.yaml
#   5. Deploy with rsync, after a rest and not to a.
#   6. Let 100ms pass.
#   7.   drop map3
#   8.   give c.yaml on-failure: rollback
#   9. Deploy with rsync.
#  10. On a, run `manifestd wait`.
# DeletedOnTrial: map3 is deleted, though the change of c.yaml that drops it is held or on trial
seed: 22631
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: c.yaml
      with: refused
- edit:
    put:
      thing: map3
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- pause: 100ms
- edit:
    drop: map3
- edit:
    guard: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command: wait
