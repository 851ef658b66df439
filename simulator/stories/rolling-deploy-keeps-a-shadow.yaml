# Servers: 3, with --on-file-removal prune
#   1.   put chart0 into vendor/v.yaml
#   2. Deploy with rsync.
#   3.   put map0 into chart0
#   4.   shadow the vendor's v.yaml
#   5. Deploy with cp, 1.434s between files, 1.761s between servers, shuffled.
# Superseded: chart0 is written with the stamp 16 over Some(13), though that is not in force
seed: 12
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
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
      into: chart0
- edit:
    shadow: v.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 1s 434ms
    between-servers: 1s 761ms
    order: 67
    leaves-out: null
