# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into vendor/site/w.yaml
#   2.   put map1 into vendor/u.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   put map1 into chart1
#   6.   give vendor/u.yaml an object that the server refuses
#   7. Deploy with rsync.
#   8. After a rest, a reboots without the mount of its manifests, for a while.
#   9.   drop chart1
#  10. Deploy with rsync.
#  11. Let all come to rest.
#  12. On a, run `manifestd rollback u.yaml`.
#  13. Let 22.637s pass.
#  14. On a, run `manifestd rollback site/w.yaml`.
#  15.   give vendor/site/w.yaml a syntax error
#  16.   put map1 into site/e.yaml
#  17. Deploy with rsync.
#  18. After a rest, a reboots without the mount of site/, for a while.
# FalseReady: chart1 is Ready, but map1 has the stamp Some(12), not 19
seed: 108032
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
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
      thing: map1
      into: chart1
- edit:
    spoil:
      file: vendor/u.yaml
      with: refused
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
      rollback: u.yaml
- pause: 22s 637ms
- run:
    server: 0
    command:
      rollback: site/w.yaml
- edit:
    spoil:
      file: vendor/site/w.yaml
      with: syntax
- edit:
    put:
      thing: map1
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 0
    whole-directory: false
    reboot: true
