# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put chart2 into site/e.yaml
#   2.   put map0 into c.yaml
#   3.   put map0 into chart2
#   4. Deploy with rsync.
#   5.   put map5 into chart2
#   6.   put config2 into b.yaml
#   7. On a: the network is down for 24.359s.
#   8.   skip b.yaml
#   9.   remove site/e.yaml
#  10. Deploy with rsync, 4.405s between files, 1.748s between servers, shuffled.
#  11.   put chart3 into b.yaml
#  12.   drop config2
#  13.   put map0 into chart3
# NeverMatches: map0 has the stamps (Some(13), None) and should have (27, None)
seed: 118547
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart2
      into: site/e.yaml
- edit:
    put:
      thing: map0
      into: c.yaml
- edit:
    put:
      thing: map0
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map5
      into: chart2
- edit:
    put:
      thing: config2
      into: b.yaml
- fault:
    server: 0
    fault:
      outage:
        of-all: false
        lasting: 24s 359ms
- edit:
    spoil:
      file: b.yaml
      with: skipped
- edit:
    remove: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 4s 405ms
    between-servers: 1s 748ms
    order: 725
    leaves-out: null
- edit:
    put:
      thing: chart3
      into: b.yaml
- edit:
    drop: config2
- edit:
    put:
      thing: map0
      into: chart3
