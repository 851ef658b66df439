# Servers: 3, with --on-file-removal prune
#   1.   put map3 into b.yaml
#   2. Deploy with rsync.
#   3.   put chart0 into site/e.yaml
#   4. Deploy with rsync, 11.351s between servers.
#   5. On c: TooManyRequests strikes a request after 3 good ones, 5 times.
#   6.   put map2 into chart0
#   7. Deploy with rsync.
#   8. On b: Hang strikes a request after 3 good ones, 6 times.
#   9. On b: the agent is killed after 1 more requests or disk writes, and it is down for 181ms.
#  10.   drop chart0
#  11. Deploy with cp, shuffled.
#  12. Let 8.263s pass.
seed: 72
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 11s 351ms
    order: 0
    leaves-out: null
- fault:
    server: 2
    fault:
      requests:
        mishap: too-many-requests
        after: 3
        times: 5
- edit:
    put:
      thing: map2
      into: chart0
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
      requests:
        mishap: hang
        after: 3
        times: 6
- fault:
    server: 1
    fault:
      kill:
        after: 1
        death:
          power-cut: false
          down: 181ms
- edit:
    drop: chart0
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 303
    leaves-out: null
- pause: 8s 263ms
