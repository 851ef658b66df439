# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into site/e.yaml
#   2.   patch map2 from site/e.yaml, by label
#   3.   put map2 into chart1
#   4. Deploy with rsync.
#   5.   put chart1 into c.yaml
#   6.   give c.yaml a syntax error
#   7. Deploy with rsync, 2.861s between files.
#   8.   put map2 into site/d.yaml
#   9. Deploy with rsync.
#  10. Let 24.749s pass.
#  11. On a, run `manifestd suspend site/d.yaml`.
#  12.   put map2 into chart1
# NeverMatches: map2 has the stamps (Some(23), Some(7)) and should have (23, None)
seed: 83240
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- edit:
    patch:
      target: map2
      from: site/e.yaml
      by-label: true
- edit:
    put:
      thing: map2
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 861ms
    between-servers: 1s 854ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 24s 749ms
- run:
    server: 1
    command:
      suspend: site/d.yaml
- edit:
    put:
      thing: map2
      into: chart1
