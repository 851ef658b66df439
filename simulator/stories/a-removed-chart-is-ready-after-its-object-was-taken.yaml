# Servers: 1, with --on-file-removal keep
#   1.   put chart1 into site/d.yaml
#   2.   put map1 into chart1
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   drop map1
#   6.   put map2 into chart1
#   7. Deploy with rsync.
#   8. Let 9.12s pass.
#   9.   remove site/d.yaml
#  10.   put map2 into c.yaml
# FalseReady: chart1 is Ready, but map2 has the stamp Some(17), not 13
seed: 10459
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    put:
      thing: map1
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    drop: map1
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
- pause: 9s 120ms
- edit:
    remove: site/d.yaml
- edit:
    put:
      thing: map2
      into: c.yaml
