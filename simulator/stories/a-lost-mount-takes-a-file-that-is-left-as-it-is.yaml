# Servers: 1, with --on-file-removal prune
#   1.   put chart2 into a.yaml
#   2.   put map2 into chart2
#   3.   put chart2 into site/e.yaml
#   4.   patch map2 from c.yaml, by label
#   5. Mend all, and expect the cluster to match.
#   6.   patch map2 from b.yaml, by name
#   7. Deploy with rsync.
#   8. On a, run `manifestd rollback c.yaml`.
#   9.   ignore c.yaml
#  10.   put map2 into site/e.yaml
#  11.   put chart2 into c.yaml
#  12. Deploy with rsync.
#  13. After a rest, a reboots without the mount of site/, for a while.
# DeletedWanted: map2 is deleted, though site/e.yaml declares it
seed: 83718
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    put:
      thing: map2
      into: chart2
- edit:
    put:
      thing: chart2
      into: site/e.yaml
- edit:
    patch:
      target: map2
      from: c.yaml
      by-label: true
- heal
- edit:
    patch:
      target: map2
      from: b.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command:
      rollback: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: ignored
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    put:
      thing: chart2
      into: c.yaml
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
