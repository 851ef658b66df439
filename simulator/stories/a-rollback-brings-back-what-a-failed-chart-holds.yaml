# Servers: 2, with --on-file-removal prune
#   1.   put map2 into a.yaml
#   2.   put chart3 into site/d.yaml
#   3. Deploy with rsync.
#   4.   put widget1 into chart3
#   5.   put map2 into chart3
#   6.   give chart3 an object that the server refuses
#   7. Deploy with cp, 5.219s between files, 11.743s between servers, shuffled.
#   8. Let 16.88s pass.
#   9. On b, run `manifestd rollback a.yaml`.
#  10.   put map4 into a.yaml
#  11. Deploy with rsync, 1.5s between files, 19.842s between servers.
# DeletedHeld: map2 is deleted, though chart3, which fails, may want it
seed: 120252
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: a.yaml
- edit:
    put:
      thing: chart3
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: widget1
      into: chart3
- edit:
    put:
      thing: map2
      into: chart3
- edit:
    spoil-chart:
      chart: 3
      with: refused
- deploy:
    in-place: true
    wipe-first: false
    gap: 5s 219ms
    between-servers: 11s 743ms
    order: 1
    leaves-out: null
- pause: 16s 880ms
- run:
    server: 1
    command:
      rollback: a.yaml
- edit:
    put:
      thing: map4
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 500ms
    between-servers: 19s 842ms
    order: 0
    leaves-out: null
