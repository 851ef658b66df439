# Servers: 1, with --on-file-removal prune
#   1.   put chart3 into vendor/site/w.yaml
#   2.   put map0 into chart3
#   3.   patch map0 from c.yaml, by label
#   4. Deploy with rsync.
#   5. After a rest, a reboots without the mount of site/, for a while.
#   6.   put chart3 into site/d.yaml
#   7.   patch map2 from a.yaml, by name
#   8. Deploy with rsync, 2.343s between files.
#   9. On a: the agent is stopped for 198ms.
#  10. Deploy with cp, after a wipe, 1.118s between files, shuffled.
# Unpatched: map0 is written without its Patch
seed: 80240
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: vendor/site/w.yaml
- edit:
    put:
      thing: map0
      into: chart3
- edit:
    patch:
      target: map0
      from: c.yaml
      by-label: true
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
- edit:
    put:
      thing: chart3
      into: site/d.yaml
- edit:
    patch:
      target: map2
      from: a.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 343ms
    between-servers: 1s 909ms
    order: 0
    leaves-out: null
- fault:
    server: 0
    fault:
      stop:
        down: 198ms
- deploy:
    in-place: true
    wipe-first: true
    gap: 1s 118ms
    between-servers: 0s
    order: 826
    leaves-out: null
