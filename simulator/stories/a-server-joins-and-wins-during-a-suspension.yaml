# Servers: 3, with --on-file-removal keep
#   1.   put map2 into local.yaml
#   2.   put map1 into a.yaml
#   3. On b: the agent restarts with an empty state directory.
#   4. Deploy with rsync, 976ms between files, 10.132s between servers.
#   5. On b: the chart repository is down for 39.609s.
#   6. On b: the power fails after 9 more requests or disk writes, and it is down for 129ms.
#   7.   patch map3 from site/e.yaml, by name
#   8. Deploy with rsync.
#   9.   patch map3 from site/d.yaml, by label
#  10. Deploy with rsync, 1.117s between files, 1.519s between servers.
#  11. On b, run `manifestd suspend --all`.
#  12.   put map3 into site/d.yaml
# NeverMatches: map3 is missing
seed: 118258
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: local.yaml
- edit:
    put:
      thing: map1
      into: a.yaml
- fault:
    server: 1
    fault: lose-state
- deploy:
    in-place: false
    wipe-first: false
    gap: 976ms
    between-servers: 10s 132ms
    order: 0
    leaves-out: null
- fault:
    server: 1
    fault:
      repository-outage: 39s 609ms
- fault:
    server: 1
    fault:
      kill:
        after: 9
        death:
          power-cut: true
          down: 129ms
- edit:
    patch:
      target: map3
      from: site/e.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    patch:
      target: map3
      from: site/d.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 117ms
    between-servers: 1s 519ms
    order: 0
    leaves-out: null
- run:
    server: 1
    command: suspend-all
- edit:
    put:
      thing: map3
      into: site/d.yaml
