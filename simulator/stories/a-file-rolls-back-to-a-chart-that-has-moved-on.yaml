# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into c.yaml
#   2.   put map5 into chart2
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   change map5
#   6.   put chart2 into site/d.yaml
#   7. Deploy with rsync.
#   8. Let all come to rest.
#   9. On a, run `manifestd rollback c.yaml`.
#  10. On a, run `manifestd wait`.
# FalseReady: chart2 is Ready, but map5 has the stamp Some(7), not 10
seed: 73078
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: c.yaml
- edit:
    put:
      thing: map5
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    change: map5
- edit:
    put:
      thing: chart2
      into: site/d.yaml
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
      rollback: c.yaml
- run:
    server: 0
    command: wait
