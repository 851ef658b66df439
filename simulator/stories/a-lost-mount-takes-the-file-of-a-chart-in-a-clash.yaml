# Servers: 1, with --on-file-removal prune
#   1.   put chart2 into site/d.yaml
#   2.   put map2 into c.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   put map2 into chart2
#   6. Deploy with rsync.
#   7. Let all come to rest.
#   8. On a, run `manifestd rollback c.yaml`.
#   9. After a rest, a reboots without the mount of site/, for a while.
#  10. Deploy with rsync, after a wipe, 1.314s between files.
# FalseReady: chart2 is Ready, but map2 has the stamp Some(7), not 10
seed: 74859
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: site/d.yaml
- edit:
    put:
      thing: map2
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map2
      into: chart2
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
      rollback: c.yaml
- lose-mount:
    server: 0
    whole-directory: false
    reboot: true
- deploy:
    in-place: false
    wipe-first: true
    gap: 1s 314ms
    between-servers: 0s
    order: 0
    leaves-out: null
