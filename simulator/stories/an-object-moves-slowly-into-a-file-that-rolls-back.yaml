# Servers: 2, with --on-file-removal keep
#   1.   put map5 into site/e.yaml
#   2.   put map0 into site/d.yaml
#   3.   give site/e.yaml on-failure: rollback
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6.   put map2 into b.yaml
#   7.   put map0 into site/e.yaml
#   8. Deploy with rsync, 4.716s between files, 1.794s between servers, shuffled.
#   9. On a, run `manifestd prune site/d.yaml`.
# DeletedWanted: map0 is deleted, though site/e.yaml declares it
seed: 70492
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: site/e.yaml
- edit:
    put:
      thing: map0
      into: site/d.yaml
- edit:
    guard: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map2
      into: b.yaml
- edit:
    put:
      thing: map0
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 4s 716ms
    between-servers: 1s 794ms
    order: 388
    leaves-out: null
- run:
    server: 0
    command:
      prune: site/d.yaml
