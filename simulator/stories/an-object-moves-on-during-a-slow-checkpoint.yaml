# Servers: 1, with --on-file-removal prune
#   1.   put map4 into site/d.yaml
#   2.   put map5 into b.yaml
#   3.   put map2 into site/e.yaml
#   4.   put map1 into b.yaml
#   5.   put map3 into site/d.yaml
#   6. Deploy with rsync.
#   7. Let all come to rest.
#   8.   put map5 into site/d.yaml
#   9.   put map3 into site/e.yaml
#  10. Deploy with rsync, 24ms between files, shuffled.
#  11. On a: ServerError strikes a request after 5 good ones, 1 times.
#  12. On a: ServerError strikes a request after 2 good ones, 2 times.
#  13. Let 62ms pass.
#  14. On a: all watches lag by 3.069s.
#  15.   drop map4
#  16.   put map3 into c.yaml
#  17. Deploy with rsync.
#  18. Let 8.081s pass.
# FalseReady: c is Ready, but map3 has the stamp Some(20), not 24
seed: 82603
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: site/d.yaml
- edit:
    put:
      thing: map5
      into: b.yaml
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    put:
      thing: map1
      into: b.yaml
- edit:
    put:
      thing: map3
      into: site/d.yaml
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
      thing: map5
      into: site/d.yaml
- edit:
    put:
      thing: map3
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 24ms
    between-servers: 1s 558ms
    order: 358
    leaves-out: null
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 5
        times: 1
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 2
        times: 2
- pause: 62ms
- fault:
    server: 0
    fault:
      lag-watches: 3s 69ms
- edit:
    drop: map4
- edit:
    put:
      thing: map3
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 8s 81ms
