# Servers: 1, with --on-file-removal keep
#   1.   put map3 into site/d.yaml
#   2.   put chart2 into b.yaml
#   3.   give b.yaml on-failure: rollback
#   4. Mend all, and expect the cluster to match.
#   5.   put map3 into chart2
#   6.   give b.yaml an object that the server refuses
#   7. Deploy with rsync.
#   8. Let 28.61s pass.
# DeletedWanted: map3 is deleted, though chart2 renders it
seed: 80731
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/d.yaml
- edit:
    put:
      thing: chart2
      into: b.yaml
- edit:
    guard: b.yaml
- heal
- edit:
    put:
      thing: map3
      into: chart2
- edit:
    spoil:
      file: b.yaml
      with: refused
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 28s 610ms
