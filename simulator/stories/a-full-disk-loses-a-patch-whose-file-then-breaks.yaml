# Servers: 1, with --on-file-removal keep
#   1.   put map3 into site/d.yaml
#   2.   put chart2 into b.yaml
#   3.   put map1 into chart2
#   4.   patch map4 from c.yaml, by label
#   5. Mend all, and expect the cluster to match.
#   6. On a: the disk is full for 23.159s.
#   7.   drop map3
#   8.   patch map1 from c.yaml, by name
#   9. Deploy with rsync, 24ms between files.
#  10.   give c.yaml a syntax error
#  11. Deploy with rsync.
#  12. Let 21.822s pass.
#  13. On a, run `manifestd run --once`.
# Unpatched: map1 is written without its Patch
seed: 70447
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/d.yaml
- edit:
    put:
      thing: chart2
      into: b.yaml
- edit:
    put:
      thing: map1
      into: chart2
- edit:
    patch:
      target: map4
      from: c.yaml
      by-label: true
- heal
- fault:
    server: 0
    fault:
      full-disk: 23s 159ms
- edit:
    drop: map3
- edit:
    patch:
      target: map1
      from: c.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 24ms
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: c.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 21s 822ms
- run:
    server: 0
    command: once
