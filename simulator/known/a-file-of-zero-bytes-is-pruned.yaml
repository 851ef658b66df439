# Servers: 1, with --on-file-removal prune
#   1.   put map1 into site/d.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4.   cut site/d.yaml to zero bytes
#   5. Deploy with rsync.
#   6. On a, run `manifestd wait`.
# DeletedInDoubt: map1 is deleted, though site/d.yaml had it, and is in doubt or fails
seed: 40
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    spoil:
      file: site/d.yaml
      with: zero-bytes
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
