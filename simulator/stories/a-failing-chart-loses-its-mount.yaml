# Servers: 1, with --on-file-removal keep
#   1.   put chart0 into site/e.yaml
#   2.   put map3 into a.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   put map3 into chart0
#   5.   break a template of chart0
#   6. Deploy with rsync.
#   7. After a rest, a is left without the mount of site/, for a while.
# DeletedHeld: map3 is deleted, though chart0, which fails, may want it
seed: 20119
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- edit:
    put:
      thing: map3
      into: a.yaml
- heal
- edit:
    put:
      thing: map3
      into: chart0
- edit:
    spoil-chart:
      chart: 0
      with: template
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
    reboot: false
