# Servers: 2, with --on-file-removal prune
#   1.   put widget1 into a.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4.   remove a.yaml
#   5. Deploy with rsync.
#   6. On a: the agent is killed after 11 more requests or disk writes, and it is down for 34.549s.
#   7.   put map2 into a.yaml
#   8. Deploy with rsync, 18.341s between servers.
# DeletedWanted: map2 is deleted, though a.yaml has it
seed: 74921
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    remove: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- fault:
    server: 0
    fault:
      kill:
        after: 11
        death:
          power-cut: false
          down: 34s 549ms
- edit:
    put:
      thing: map2
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 18s 341ms
    order: 0
    leaves-out: null
