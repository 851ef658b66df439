# Servers: 2, with --on-file-removal keep
#   1.   put map3 into b.yaml
#   2.   put chart0 into vendor/u.yaml
#   3.   put map1 into a.yaml
#   4.   put map2 into vendor/site/w.yaml
#   5. Deploy with rsync, after a rest and not to a.
#   6. Let 17.936s pass.
#   7. On a: the agent restarts with an empty state directory.
#   8.   put chart1 into vendor/site/w.yaml
#   9.   put map1 into chart1
#  10. Deploy with cp, 18ms between files, 18.178s between servers, shuffled.
# DeletedWanted: map1 is deleted, though chart1 renders it
seed: 20616
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: b.yaml
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: map1
      into: a.yaml
- edit:
    put:
      thing: map2
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- pause: 17s 936ms
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- edit:
    put:
      thing: map1
      into: chart1
- deploy:
    in-place: true
    wipe-first: false
    gap: 18ms
    between-servers: 18s 178ms
    order: 382
    leaves-out: null
