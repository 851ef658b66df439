# Servers: 2, with --on-file-removal keep
#   1. On b: the agent is killed after 5 more requests or disk writes, and it is down for 30.46s.
#   2.   put chart2 into site/d.yaml
#   3. Deploy with rsync.
#   4. Let 12.53s pass.
#   5.   put map0 into a.yaml
#   6.   put config0 into b.yaml
#   7. Deploy with rsync, 1.963s between servers.
#   8. Let 1.998s pass.
#   9. On a: Hang strikes a request after 6 good ones, 5 times.
#  10.   put map0 into chart2
#  11.   drop config0
#  12. Deploy with rsync, 1.988s between files.
#  13. Let 8.844s pass.
# DeletedWanted: map0 is deleted, though chart2 renders it
seed: 22217
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- fault:
    server: 1
    fault:
      kill:
        after: 5
        death:
          power-cut: false
          down: 30s 460ms
- edit:
    put:
      thing: chart2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 12s 530ms
- edit:
    put:
      thing: map0
      into: a.yaml
- edit:
    put:
      thing: config0
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 963ms
    order: 0
    leaves-out: null
- pause: 1s 998ms
- fault:
    server: 0
    fault:
      requests:
        mishap: hang
        after: 6
        times: 5
- edit:
    put:
      thing: map0
      into: chart2
- edit:
    drop: config0
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 988ms
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 8s 844ms
