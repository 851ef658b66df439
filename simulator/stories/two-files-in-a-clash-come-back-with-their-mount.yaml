# Servers: 1, with --on-file-removal prune
#   1.   put map2 into a.yaml
#   2.   put map0 into vendor/u.yaml
#   3. Let all come to rest.
#   4. Mend all, and expect the cluster to match.
#   5.   put map3 into vendor/site/w.yaml
#   6.   put map2 into c.yaml
#   7. Deploy with rsync.
#   8. Let all come to rest.
#   9. Let 11.394s pass.
#  10. Let all come to rest.
#  11. On a, run `manifestd rollback a.yaml`.
#  12. After a rest, a reboots without the mount of its manifests, for a while.
# FalseReady: c is Ready, but map2 has the stamp Some(2), not 13
seed: 75252
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: a.yaml
- edit:
    put:
      thing: map0
      into: vendor/u.yaml
- rest
- heal
- edit:
    put:
      thing: map3
      into: vendor/site/w.yaml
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
- pause: 11s 394ms
- rest
- run:
    server: 0
    command:
      rollback: a.yaml
- lose-mount:
    server: 0
    whole-directory: true
    reboot: true
