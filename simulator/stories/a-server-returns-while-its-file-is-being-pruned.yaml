# Servers: 3, with --on-file-removal prune
#   1.   put chart0 into local.yaml
#   2.   put widget0 into local.yaml
#   3. Deploy with rsync.
#   4. On a, run `manifestd rollback local.yaml`.
#   5. On c: the power fails after 5 more requests or disk writes, and it is down for 31.751s.
#   6. Deploy with rsync, 2.929s between files, 15.93s between servers.
#   7. On a, run `manifestd prune local.yaml`.
#   8. Mend all, and expect the cluster to match.
#   9.   change chart0
#  10. Deploy with rsync.
#  11.   ignore local.yaml
#  12. Deploy with cp, 5.713s between files, 12.64s between servers, shuffled.
# DeletedInDoubt: chart0 is deleted, though local.yaml had it, and is in doubt or fails
seed: 116754
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: local.yaml
- edit:
    put:
      thing: widget0
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command:
      rollback: local.yaml
- fault:
    server: 2
    fault:
      kill:
        after: 5
        death:
          power-cut: true
          down: 31s 751ms
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 929ms
    between-servers: 15s 930ms
    order: 0
    leaves-out: null
- run:
    server: 0
    command:
      prune: local.yaml
- heal
- edit:
    change: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: local.yaml
      with: ignored
- deploy:
    in-place: true
    wipe-first: false
    gap: 5s 713ms
    between-servers: 12s 640ms
    order: 953
    leaves-out: null
