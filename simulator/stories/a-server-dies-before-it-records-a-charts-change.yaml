# Servers: 2, with --on-file-removal keep
#   1.   put map2 into vendor/site/w.yaml
#   2.   put chart0 into vendor/u.yaml
#   3.   put chart1 into vendor/u.yaml
#   4.   put map3 into chart0
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7. On a: the power fails after 34 more requests or disk writes, and it is down for 27.042s.
#   8.   put chart0 into c.yaml
#   9.   put map3 into chart1
#  10. Deploy with rsync, 12s between servers.
# DeletedWanted: map3 is deleted, though chart1 renders it
seed: 22753
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: vendor/site/w.yaml
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: chart1
      into: vendor/u.yaml
- edit:
    put:
      thing: map3
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- fault:
    server: 0
    fault:
      kill:
        after: 34
        death:
          power-cut: true
          down: 27s 42ms
- edit:
    put:
      thing: chart0
      into: c.yaml
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 12s
    order: 0
    leaves-out: null
