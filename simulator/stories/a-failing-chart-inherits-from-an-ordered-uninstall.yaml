# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into a.yaml
#   2.   put map4 into chart1
#   3.   put chart0 into vendor/u.yaml
#   4. Deploy with rsync.
#   5. Let 13.354s pass.
#   6.   put map4 into chart0
#   7.   drop chart1
#   8.   give chart0 an object that the server refuses
#   9. Deploy with rsync.
#  10. Let 13.961s pass.
#  11. On a, run `manifestd prune a.yaml`.
# NeverMatches: map4 has the stamps (Some(7), None) and should have (32, None)
seed: 133181
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: a.yaml
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 13s 354ms
- edit:
    put:
      thing: map4
      into: chart0
- edit:
    drop: chart1
- edit:
    spoil-chart:
      chart: 0
      with: refused
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 13s 961ms
- run:
    server: 0
    command:
      prune: a.yaml
