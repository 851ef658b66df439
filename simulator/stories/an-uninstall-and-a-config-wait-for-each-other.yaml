# Servers: 2, with --on-file-removal keep
#   1.   put map3 into site/e.yaml
#   2.   give site/e.yaml on-failure: rollback
#   3.   put chart3 into a.yaml
#   4.   put chart1 into site/d.yaml
#   5.   cut site/d.yaml to zero bytes
#   6.   put config3 into b.yaml
#   7.   give chart1 an object that the server refuses
#   8. Deploy with rsync.
#   9. Let 9.957s pass.
#  10.   drop config3
#  11.   put chart1 into site/e.yaml
#  12. Deploy with rsync, 1.068s between files, 17.359s between servers.
# NeverMatches: chart1 has the stamps (Some(28), None) and should have (28, None)
seed: 20264
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/e.yaml
- edit:
    guard: site/e.yaml
- edit:
    put:
      thing: chart3
      into: a.yaml
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    spoil:
      file: site/d.yaml
      with: zero-bytes
- edit:
    put:
      thing: config3
      into: b.yaml
- edit:
    spoil-chart:
      chart: 1
      with: refused
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 9s 957ms
- edit:
    drop: config3
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 68ms
    between-servers: 17s 359ms
    order: 0
    leaves-out: null
