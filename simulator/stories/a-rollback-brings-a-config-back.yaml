# Servers: 1, with --on-file-removal keep
#   1.   put chart1 into vendor/v.yaml
#   2.   put map3 into chart1
#   3.   put config1 into site/e.yaml
#   4. Mend all, and expect the cluster to match.
#   5.   let the config of its chart turn map3 off
#   6.   drop config1
#   7. Deploy with rsync.
#   8. Let all come to rest.
#   9. On a, run `manifestd rollback site/e.yaml`.
# DeletedWanted: map3 is deleted, though chart1 renders it
seed: 20893
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: vendor/v.yaml
- edit:
    put:
      thing: map3
      into: chart1
- edit:
    put:
      thing: config1
      into: site/e.yaml
- heal
- edit:
    make-optional: map3
- edit:
    drop: config1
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
