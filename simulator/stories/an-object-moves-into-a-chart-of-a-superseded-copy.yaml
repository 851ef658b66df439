# Servers: 2, with --on-file-removal keep
#   1.   put map1 into b.yaml
#   2. Mend all, and expect the cluster to match.
#   3.   put map2 into vendor/u.yaml
#   4. After a rest, run `manifestd deploy`, with 20ms between files, and kill it after 0; on b, the agent is killed after 29 more requests or disk writes, and it is down for 35.231s; on b, the agent is killed after 54 more requests or disk writes, and it is down for 115ms.
#   5. On a: the power fails after 4 more requests or disk writes, and it is down for 197ms.
#   6.   put chart0 into vendor/u.yaml
#   7.   put map1 into chart0
#   8. Deploy with rsync, 18.103s between servers.
# DeletedWanted: map1 is deleted, though chart0 renders it
seed: 75319
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: b.yaml
- heal
- edit:
    put:
      thing: map2
      into: vendor/u.yaml
- deploy-by-command:
    gap: 20ms
    killed-after: 0
    faults:
    - - 1
      - kill:
          after: 29
          death:
            power-cut: false
            down: 35s 231ms
    - - 1
      - kill:
          after: 54
          death:
            power-cut: false
            down: 115ms
- fault:
    server: 0
    fault:
      kill:
        after: 4
        death:
          power-cut: true
          down: 197ms
- edit:
    put:
      thing: chart0
      into: vendor/u.yaml
- edit:
    put:
      thing: map1
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 18s 103ms
    order: 0
    leaves-out: null
