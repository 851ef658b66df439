# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into b.yaml
#   2.   put map4 into a.yaml
#   3. Deploy with rsync.
#   4. Let 24.917s pass.
#   5.   put map4 into chart1
#   6.   drop chart1
#   7. Deploy with rsync.
#   8. On a: the agent is killed after 29 more requests or disk writes, and it is down for 2.638s.
#   9. Let 21.132s pass.
#  10.   put chart1 into a.yaml
seed: 6
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    put:
      thing: map4
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 24s 917ms
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    drop: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- fault:
    server: 0
    fault:
      kill:
        after: 29
        death:
          power-cut: false
          down: 2s 638ms
- pause: 21s 132ms
- edit:
    put:
      thing: chart1
      into: a.yaml
