# Servers: 1, with --on-file-removal prune
#   1.   put map3 into a.yaml
#   2. Deploy with rsync.
#   3.   put chart0 into site/e.yaml
#   4.   give chart0 an object that the server refuses
#   5.   put map3 into chart0
#   6. After a rest, run `manifestd deploy`, with 14.627s between files, and kill it after 1; on a, the clock is set -300 s ahead; on a, the agent is stopped for 1.956s; on a, all watches expire; on a, all watches lag by 235ms.
# NeverMatches: map3 has the stamps (Some(2), None) and should have (15, None)
seed: 50397
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: a.yaml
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
- edit:
    spoil-chart:
      chart: 0
      with: refused
- edit:
    put:
      thing: map3
      into: chart0
- deploy-by-command:
    gap: 14s 627ms
    killed-after: 1
    faults:
    - - 1
      - clock:
          seconds-ahead: -300
    - - 0
      - stop:
          down: 1s 956ms
    - - 1
      - expire-watches
    - - 1
      - lag-watches: 235ms
