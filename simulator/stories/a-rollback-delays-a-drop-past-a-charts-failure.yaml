# Servers: 1, with --on-file-removal keep
#   1.   put chart1 into site/d.yaml
#   2.   rename site/d.yaml to a.yaml
#   3.   put map0 into a.yaml
#   4. Deploy with rsync.
#   5. After a rest, a reboots without the mount of its manifests, for a while.
#   6.   drop chart1
#   7.   drop map0
#   8. Deploy with rsync.
#   9.   put chart1 into vendor/site/w.yaml
#  10. Let all come to rest.
#  11. On a, run `manifestd rollback a.yaml`.
#  12.   put map0 into chart1
# DeletedWanted: map0 is deleted, though chart1 renders it
seed: 41020
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    rename:
      from: site/d.yaml
      to: a.yaml
- edit:
    put:
      thing: map0
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 0
    whole-directory: true
    reboot: true
- edit:
    drop: chart1
- edit:
    drop: map0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- rest
- run:
    server: 0
    command:
      rollback: a.yaml
- edit:
    put:
      thing: map0
      into: chart1
