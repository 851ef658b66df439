# Servers: 2, with --on-file-removal prune
#   1.   put chart1 into site/e.yaml
#   2.   patch map0 from c.yaml, by label
#   3.   put chart2 into a.yaml
#   4.   put map1 into chart2
#   5. Deploy with rsync.
#   6.   skip site/e.yaml
#   7.   put chart1 into a.yaml
#   8. Deploy with cp, 5.707s between files, shuffled.
#   9.   put map1 into chart1
#  10.   give c.yaml a syntax error
#  11. Deploy with rsync, 10.009s between servers.
#  12. Let 10.572s pass.
# DeletedWanted: map1 is deleted, though chart1 renders it
seed: 204030
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- edit:
    patch:
      target: map0
      from: c.yaml
      by-label: true
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    put:
      thing: map1
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: site/e.yaml
      with: skipped
- edit:
    put:
      thing: chart1
      into: a.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 5s 707ms
    between-servers: 0s
    order: 644
    leaves-out: null
- edit:
    put:
      thing: map1
      into: chart1
- edit:
    spoil:
      file: c.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 10s 9ms
    order: 0
    leaves-out: null
- pause: 10s 572ms
