# Servers: 3, with --on-file-removal prune
#   1.   put widget0 into local.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4. On c: all watches expire.
#   5. On c: the power fails after 5 more requests or disk writes, and it is down for 31.751s.
#   6.   change widget0
#   7. Deploy with rsync, 2.929s between files, 15.93s between servers.
#   8. On a, run `manifestd prune local.yaml`.
#   9. Mend all, and expect the cluster to match.
#  10.   ignore local.yaml
#  11. Deploy with cp, 5.713s between files, 12.64s between servers, shuffled.
# DeletedInDoubt: widget0 is deleted, though local.yaml had it, and is in doubt or fails
seed: 116754
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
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
- rest
- fault:
    server: 2
    fault: expire-watches
- fault:
    server: 2
    fault:
      kill:
        after: 5
        death:
          power-cut: true
          down: 31s 751ms
- edit:
    change: widget0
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
