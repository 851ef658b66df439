# Servers: 2, with --on-file-removal keep
#   1.   put chart0 into vendor/u.yaml
#   2.   put map0 into vendor/v.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   put map3 into b.yaml
#   5.   put map0 into c.yaml
#   6. Deploy with cp, shuffled.
#   7.   put map3 into chart0
#   8. Deploy with cp, 17ms between files, 18.417s between servers, shuffled.
# DeletedWanted: map3 is deleted, though chart0 renders it
seed: 20104
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: map0
      into: vendor/v.yaml
- heal
- edit:
    put:
      thing: map3
      into: b.yaml
- edit:
    put:
      thing: map0
      into: c.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 623
    leaves-out: null
- edit:
    put:
      thing: map3
      into: chart0
- deploy:
    in-place: true
    wipe-first: false
    gap: 17ms
    between-servers: 18s 417ms
    order: 108
    leaves-out: null
