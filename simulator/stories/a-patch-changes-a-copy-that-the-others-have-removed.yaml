# Servers: 3, with --on-file-removal keep
#   1.   put map1 into vendor/v.yaml
#   2. Deploy with rsync.
#   3.   patch map1 from site/d.yaml, by name
#   4.   change map1
#   5. Deploy with rsync, after a rest and not to a.
#   6.   remove vendor/v.yaml
#   7. Deploy with rsync, 30ms between files, 1.909s between servers, after a rest and not to a.
#   8. Deploy with rsync, 1.229s between servers, shuffled.
# Superseded: map1 is written with the stamp 4 over Some(12), though that is not in force
seed: 129871
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    patch:
      target: map1
      from: site/d.yaml
      by-label: false
- edit:
    change: map1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- edit:
    remove: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 30ms
    between-servers: 1s 909ms
    order: 0
    leaves-out: 0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 229ms
    order: 379
    leaves-out: null
