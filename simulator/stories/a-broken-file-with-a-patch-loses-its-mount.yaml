# Servers: 1, with --on-file-removal keep
#   1.   patch map1 from site/e.yaml, by name
#   2.   put chart2 into a.yaml
#   3.   put map2 into chart2
#   4. Mend all, and expect the cluster to match.
#   5.   put map2 into site/e.yaml
#   6.   give site/e.yaml a syntax error
#   7. Deploy with rsync.
#   8. After a rest, a reboots without the mount of site/, for a while.
# DeletedHeld: map2 is deleted, though site/e.yaml, which cannot be applied, names it
seed: 202476
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    patch:
      target: map1
      from: site/e.yaml
      by-label: false
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    put:
      thing: map2
      into: chart2
- heal
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    spoil:
      file: site/e.yaml
      with: syntax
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
