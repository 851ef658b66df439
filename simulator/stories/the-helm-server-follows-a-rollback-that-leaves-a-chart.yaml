# Servers: 2, with --on-file-removal keep
#   1.   put map1 into b.yaml
#   2.   put chart1 into c.yaml
#   3.   put map3 into chart1
#   4.   put chart0 into site/d.yaml
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7.   put map1 into site/d.yaml
#   8. Deploy with rsync, 21ms between files, shuffled.
#   9.   skip site/d.yaml
#  10.   give b.yaml on-failure: rollback
#  11.   give b.yaml a Deployment that never runs
#  12.   put chart1 into b.yaml
#  13.   put map3 into chart0
#  14. Deploy with rsync.
#  15. Deploy with rsync, after a rest and not to a.
# DeletedOnTrial: map3 is deleted, though the change of chart1 that drops it is held or on trial
seed: 128332
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: b.yaml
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
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 21ms
    between-servers: 0s
    order: 761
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
    leaves-out: null
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
