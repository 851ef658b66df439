# Servers: 2, with --on-file-removal prune, no helm on a
#   1.   put map2 into site/d.yaml
#   2.   put chart1 into b.yaml
#   3.   put map4 into chart1
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6. Let 17.183s pass.
#   7. On b, run `manifestd reconcile chart1`.
#   8. On a: the API server is down for 28.622s.
#   9.   put map4 into chart1
#  10. Deploy with rsync.
#  11. On a, run `manifestd run --once`.
#  12. On a: the API server is down for 586ms.
#  13.   put map3 into chart1
#  14. Deploy with rsync, 1.827s between files, 15.702s between servers, shuffled.
# DeletedWanted: map3 is deleted, though chart1 renders it
seed: 115595
servers: 2
prunes-removed-files: true
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: map2
      into: site/d.yaml
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- pause: 17s 183ms
- run:
    server: 1
    command:
      reconcile: chart1
- fault:
    server: 0
    fault:
      outage:
        of-all: true
        lasting: 28s 622ms
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command: once
- fault:
    server: 0
    fault:
      outage:
        of-all: true
        lasting: 586ms
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 827ms
    between-servers: 15s 702ms
    order: 363
    leaves-out: null
