# Servers: 1, with --on-file-removal keep
#   1.   put config3 into site/e.yaml
#   2. Deploy with rsync.
#   3. Let 15.405s pass.
#   4.   drop config3
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7. On a, run `manifestd rollback site/e.yaml`.
#   8.   put config3 into vendor/v.yaml
# FalseReady: v is Ready, but config3 has the stamp Some(2), not 8
seed: 81251
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: config3
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 15s 405ms
- edit:
    drop: config3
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
- edit:
    put:
      thing: config3
      into: vendor/v.yaml
