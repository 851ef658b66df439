# Servers: 2, with --on-file-removal keep
#   1.   put chart1 into c.yaml
#   2.   put map3 into chart1
#   3.   put chart0 into site/d.yaml
#   4.   put map2 into b.yaml
#   5. Deploy with rsync.
#   6.   skip site/d.yaml
#   7.   give b.yaml on-failure: rollback
#   8.   give b.yaml a Deployment that never runs
#   9.   put chart1 into b.yaml
#  10.   put map3 into chart0
#  11. Deploy with rsync, after a rest and not to a.
#  12. Deploy with rsync, after a rest and not to a.
# DeletedOnTrial: map3 is deleted, though the change of chart1 that drops it is held or on trial
seed: 128332
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    put:
      thing: map3
      into: chart1
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map2
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: site/d.yaml
      with: skipped
- edit:
    guard: b.yaml
- edit:
    spoil:
      file: b.yaml
      with: unhealthy
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    put:
      thing: map3
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
