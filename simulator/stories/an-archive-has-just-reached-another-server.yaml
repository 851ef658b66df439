# Servers: 2, with --on-file-removal prune
#   1.   put chart2 into local.yaml
#   2. Deploy with rsync.
#   3.   put map3 into chart2
#   4. Deploy with rsync, 22ms between files, 1.174s between servers, shuffled.
#   5. On b, run `manifestd wait`.
# FalseReady: chart2 is Ready, but map3 has the stamp None, not 7
seed: 20624
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map3
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 22ms
    between-servers: 1s 174ms
    order: 112
    leaves-out: null
- run:
    server: 1
    command: wait
