# Servers: 1, with --on-file-removal keep
#   1.   put chart0 into vendor/u.yaml
#   2.   put map1 into chart0
#   3.   put map5 into chart0
#   4.   put map4 into chart0
#   5.   put chart0 into b.yaml
#   6. Deploy with rsync.
#   7. Let all come to rest.
#   8. Let all come to rest.
#   9.   put chart0 into vendor/site/w.yaml
#  10. Deploy with rsync.
#  11.   put chart1 into vendor/site/w.yaml
#  12. Let all come to rest.
#  13. On a, run `manifestd rollback b.yaml`.
#  14.   put map5 into chart1
#  15. Deploy with rsync.
#  16. Let 27.944s pass.
#  17.   put chart0 into site/d.yaml
#  18.   put map2 into chart1
#  19. Deploy with rsync.
#  20. Let 7.263s pass.
#  21.   remove vendor/site/w.yaml
# NeverMatches: ConfigMap default/map5 is left over
seed: 40448
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: map1
      into: chart0
- edit:
    put:
      thing: map5
      into: chart0
- edit:
    put:
      thing: map4
      into: chart0
- edit:
    put:
      thing: chart0
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- rest
- edit:
    put:
      thing: chart0
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- rest
- run:
    server: 0
    command:
      rollback: b.yaml
- edit:
    put:
      thing: map5
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 27s 944ms
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map2
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 7s 263ms
- edit:
    remove: vendor/site/w.yaml
