# Servers: 3, with --on-file-removal keep
#   1.   put map1 into vendor/u.yaml
#   2.   put map2 into vendor/u.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   put map3 into b.yaml
#   5.   put chart0 into site/d.yaml
#   6. Deploy with cp, shuffled.
#   7. On b, run `manifestd resume --all`.
#   8. On b, run `manifestd resume --all`.
#   9.   patch map2 from c.yaml, by label
#  10.   put map3 into chart0
#  11. Deploy with rsync, after a wipe, 17ms between files, 18.417s between servers.
# DeletedWanted: map3 is deleted, though chart0 renders it
seed: 20104
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- edit:
    put:
      thing: map2
      into: vendor/u.yaml
- heal
- edit:
    put:
      thing: map3
      into: b.yaml
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 623
    leaves-out: null
- run:
    server: 1
    command: resume-all
- run:
    server: 1
    command: resume-all
- edit:
    patch:
      target: map2
      from: c.yaml
      by-label: true
- edit:
    put:
      thing: map3
      into: chart0
- deploy:
    in-place: false
    wipe-first: true
    gap: 17ms
    between-servers: 18s 417ms
    order: 0
    leaves-out: null
