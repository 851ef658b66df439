# Servers: 1, with --on-file-removal keep
#   1.   put map5 into c.yaml
#   2.   put chart1 into a.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   put map3 into site/d.yaml
#   6.   put chart1 into b.yaml
#   7.   make a.yaml depend on site/d.yaml
#   8. Deploy with rsync, 21ms between files.
#   9.   put map5 into chart1
#  10.   put widget1 into site/e.yaml
#  11. Deploy with rsync, after a wipe, 15ms between files.
#  12. Let all come to rest.
#  13. On a, run `manifestd rollback c.yaml`.
#  14. Let all come to rest.
#  15.   put map5 into site/d.yaml
#  16.   put chart1 into a.yaml
#  17. Deploy with rsync.
#  18. Let all come to rest.
#  19. On a, run `manifestd rollback a.yaml`.
# FalseReady: d is Ready, but map5 has the stamp Some(2), not 26
seed: 86381
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: c.yaml
- edit:
    put:
      thing: chart1
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map3
      into: site/d.yaml
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    depend:
      file: a.yaml
      on: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 21ms
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map5
      into: chart1
- edit:
    put:
      thing: widget1
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: true
    gap: 15ms
    between-servers: 18s 799ms
    order: 0
    leaves-out: null
- rest
- run:
    server: 1
    command:
      rollback: c.yaml
- rest
- edit:
    put:
      thing: map5
      into: site/d.yaml
- edit:
    put:
      thing: chart1
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- run:
    server: 0
    command:
      rollback: a.yaml
