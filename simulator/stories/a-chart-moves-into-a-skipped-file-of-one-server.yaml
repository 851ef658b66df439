# Servers: 2, with --on-file-removal prune, no helm on a
#   1.   put chart1 into site/d.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4.   put chart1 into local.yaml
#   5.   skip local.yaml
#   6. Deploy with rsync.
#   7. Let 13.81s pass.
# DeletedHeld: chart1 is deleted, though local.yaml, which cannot be applied, names it
seed: 115472
servers: 2
prunes-removed-files: true
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart1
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
      thing: chart1
      into: local.yaml
- edit:
    spoil:
      file: local.yaml
      with: skipped
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 13s 810ms
