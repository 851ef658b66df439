# Servers: 3, with --on-file-removal keep
#   1.   put map1 into site/e.yaml
#   2. Deploy with rsync, 20ms between files, 15.031s between servers, after a rest and not to c.
#   3.   patch map1 from site/e.yaml, by name
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6. On a, run `manifestd rollback site/e.yaml`.
# NeverMatches: map1 has the stamps (Some(2), None) and should have (2, Some(5))
seed: 120339
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 20ms
    between-servers: 15s 31ms
    order: 0
    leaves-out: 2
- edit:
    patch:
      target: map1
      from: site/e.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- run:
    server: 0
    command:
      rollback: site/e.yaml
