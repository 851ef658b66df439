# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put map0 into site/d.yaml
#   2.   put map5 into site/e.yaml
#   3.   put map3 into site/e.yaml
#   4.   put map2 into site/e.yaml
#   5.   put chart1 into a.yaml
#   6.   put map1 into chart1
#   7.   put chart0 into site/e.yaml
#   8.   put map4 into chart0
#   9. Deploy with rsync.
#  10. Let all come to rest.
#  11. On b: the agent is killed after 6 more requests or disk writes, and it is down for 28.984s.
#  12.   put map5 into chart0
#  13. Deploy with rsync, 15ms between files, 1.994s between servers.
#  14. Let 26.545s pass.
#  15. On b: all watches lag by 2.228s.
#  16. On b: the power fails after 10 more requests or disk writes, and it is down for 118ms.
#  17. On a, run `manifestd resume --all`.
#  18.   drop chart0
#  19. Deploy with cp, 22ms between files, shuffled.
#  20. On a: the agent is stopped for 156ms.
#  21. On a: the agent is killed after 10 more requests or disk writes, and it is down for 176ms.
#  22. Let 1.159s pass.
#  23.   put map5 into chart1
# FalseReady: chart1 is Ready, but map5 has the stamp Some(30), not 34
seed: 126815
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: map0
      into: site/d.yaml
- edit:
    put:
      thing: map5
      into: site/e.yaml
- edit:
    put:
      thing: map3
      into: site/e.yaml
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    put:
      thing: chart1
      into: a.yaml
- edit:
    put:
      thing: map1
      into: chart1
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- edit:
    put:
      thing: map4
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
    server: 1
    fault:
      kill:
        after: 6
        death:
          power-cut: false
          down: 28s 984ms
- edit:
    put:
      thing: map5
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 1s 994ms
    order: 0
    leaves-out: null
- pause: 26s 545ms
- fault:
    server: 1
    fault:
      lag-watches: 2s 228ms
- fault:
    server: 1
    fault:
      kill:
        after: 10
        death:
          power-cut: true
          down: 118ms
- run:
    server: 0
    command: resume-all
- edit:
    drop: chart0
- deploy:
    in-place: true
    wipe-first: false
    gap: 22ms
    between-servers: 0s
    order: 153
    leaves-out: null
- fault:
    server: 0
    fault:
      stop:
        down: 156ms
- fault:
    server: 0
    fault:
      kill:
        after: 10
        death:
          power-cut: false
          down: 176ms
- pause: 1s 159ms
- edit:
    put:
      thing: map5
      into: chart1
