# Servers: 1, with --on-file-removal prune
#   1.   put map5 into c.yaml
#   2.   put map1 into b.yaml
#   3.   put chart3 into c.yaml
#   4.   put widget0 into chart3
#   5. Mend all, and expect the cluster to match.
#   6.   drop widget0
#   7. Deploy with rsync.
#   8. Let 9.208s pass.
#   9. On a: the agent is killed after 10 more requests or disk writes, and it is down for 21.029s.
#  10.   drop map5
#  11.   put widget0 into b.yaml
#  12. Deploy with rsync, 19ms between files.
#  13.   put widget0 into chart3
# NeverMatches: widget0 has the stamps (Some(23), None) and should have (26, None)
seed: 132829
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: c.yaml
- edit:
    put:
      thing: map1
      into: b.yaml
- edit:
    put:
      thing: chart3
      into: c.yaml
- edit:
    put:
      thing: widget0
      into: chart3
- heal
- edit:
    drop: widget0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 9s 208ms
- fault:
    server: 0
    fault:
      kill:
        after: 10
        death:
          power-cut: false
          down: 21s 29ms
- edit:
    drop: map5
- edit:
    put:
      thing: widget0
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 19ms
    between-servers: 1s 296ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: widget0
      into: chart3
