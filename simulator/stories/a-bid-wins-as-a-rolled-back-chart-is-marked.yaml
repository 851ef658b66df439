# Servers: 2, with --on-file-removal prune
#   1.   put map4 into b.yaml
#   2.   put map1 into site/d.yaml
#   3.   put chart0 into vendor/u.yaml
#   4.   put map4 into site/e.yaml
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7.   give vendor/u.yaml on-failure: rollback
#   8.   change map4
#   9. Deploy with cp, shuffled.
#  10.   put map4 into chart0
#  11. Deploy with cp, after a wipe, 4.357s between files, 13.807s between servers, shuffled.
# DeletedWanted: map4 is deleted, though chart0 renders it
seed: 121234
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: b.yaml
- edit:
    put:
      thing: map1
      into: site/d.yaml
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: map4
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    guard: vendor/u.yaml
- edit:
    change: map4
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 111
    leaves-out: null
- edit:
    put:
      thing: map4
      into: chart0
- deploy:
    in-place: true
    wipe-first: true
    gap: 4s 357ms
    between-servers: 13s 807ms
    order: 67
    leaves-out: null
