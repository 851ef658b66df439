# Servers: 2, with --on-file-removal prune
#   1.   put map0 into c.yaml
#   2.   put chart2 into site/d.yaml
#   3. Deploy with rsync.
#   4.   put map0 into chart2
#   5. Deploy with rsync, after a wipe, 1.988s between files, 14.477s between servers.
# DeletedWanted: map0 is deleted, though chart2 renders it
seed: 111242
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: c.yaml
- edit:
    put:
      thing: chart2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map0
      into: chart2
- deploy:
    in-place: false
    wipe-first: true
    gap: 1s 988ms
    between-servers: 14s 477ms
    order: 0
    leaves-out: null
