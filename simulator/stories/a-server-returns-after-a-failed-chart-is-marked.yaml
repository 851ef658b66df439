# Servers: 3, with --on-file-removal prune
#   1.   put map2 into local.yaml
#   2.   put chart3 into b.yaml
#   3. Deploy with rsync.
#   4. On b: the agent is killed after 1 more requests or disk writes, and it is down for 38.91s.
#   5. Let 9.31s pass.
#   6. On a: the chart repository is down for 58.955s.
#   7. On c: the network is down for 24.199s.
#   8.   put chart0 into c.yaml
#   9.   put map2 into chart3
#  10. Deploy with rsync, 2.386s between files, 1.784s between servers.
# DeletedWanted: map2 is deleted, though chart3 renders it
seed: 116150
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: local.yaml
- edit:
    put:
      thing: chart3
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- fault:
    server: 1
    fault:
      kill:
        after: 1
        death:
          power-cut: false
          down: 38s 910ms
- pause: 9s 310ms
- fault:
    server: 0
    fault:
      repository-outage: 58s 955ms
- fault:
    server: 2
    fault:
      outage:
        of-all: false
        lasting: 24s 199ms
- edit:
    put:
      thing: chart0
      into: c.yaml
- edit:
    put:
      thing: map2
      into: chart3
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 386ms
    between-servers: 1s 784ms
    order: 0
    leaves-out: null
