# Servers: 3, with --on-file-removal prune, no helm on a
#   1.   put chart0 into c.yaml
#   2.   put chart2 into a.yaml
#   3.   put map1 into chart0
#   4. Deploy with rsync.
#   5.   put map1 into chart2
#   6. Deploy with rsync, 16ms between files, 17.013s between servers.
# DeletedWanted: map1 is deleted, though chart2 renders it
seed: 40390
servers: 3
prunes-removed-files: true
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart0
      into: c.yaml
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    put:
      thing: map1
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map1
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 16ms
    between-servers: 17s 13ms
    order: 0
    leaves-out: null
