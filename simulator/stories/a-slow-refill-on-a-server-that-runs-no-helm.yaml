# Servers: 3, with --on-file-removal prune
#   1.   put map2 into vendor/u.yaml
#   2.   put chart1 into b.yaml
#   3.   put map2 into chart1
#   4.   put map3 into local.yaml
#   5.   shadow the vendor's u.yaml
#   6. Deploy with rsync.
#   7. Deploy with rsync, 914ms between files, 1.908s between servers.
#   8.   put map2 into site/d.yaml
#   9. Deploy with rsync, after a wipe, 5.197s between files, shuffled.
# DeletedWanted: map2 is deleted, though chart1 renders it
seed: 108278
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: vendor/u.yaml
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    put:
      thing: map2
      into: chart1
- edit:
    put:
      thing: map3
      into: local.yaml
- edit:
    shadow: u.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- deploy:
    in-place: false
    wipe-first: false
    gap: 914ms
    between-servers: 1s 908ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: true
    gap: 5s 197ms
    between-servers: 0s
    order: 634
    leaves-out: null
