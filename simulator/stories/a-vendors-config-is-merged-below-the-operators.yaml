# Servers: 1, with --on-file-removal keep
#   1.   put chart3 into b.yaml
#   2.   put config0 into c.yaml
#   3. Deploy with rsync.
#   4.   put map4 into chart3
#   5.   put config0 into vendor/site/w.yaml
#   6. Deploy with rsync, 3.776s between files.
# FalseReady: w is Ready, but config0 has the stamp Some(7), not 15
seed: 21278
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: b.yaml
- edit:
    put:
      thing: config0
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map4
      into: chart3
- edit:
    put:
      thing: config0
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 3s 776ms
    between-servers: 18s 585ms
    order: 0
    leaves-out: null
