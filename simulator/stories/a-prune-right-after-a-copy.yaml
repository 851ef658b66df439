# Servers: 2, with --on-file-removal keep
#   1.   put map2 into a.yaml
#   2. Deploy with rsync.
#   3.   put map2 into c.yaml
#   4. Deploy with cp, 22ms between files, 10.803s between servers, shuffled, after a rest and not to b.
#   5. On a, run `manifestd prune a.yaml`.
# DeletedWanted: map2 is deleted, though c.yaml declares it
seed: 122787
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map2
      into: c.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 22ms
    between-servers: 10s 803ms
    order: 421
    leaves-out: 1
- run:
    server: 0
    command:
      prune: a.yaml
