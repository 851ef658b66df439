# Servers: 2, with --on-file-removal prune
#   1.   put map2 into site/d.yaml
#   2. Let all come to rest.
#   3. Deploy with rsync.
#   4.   put config0 into site/d.yaml
#   5. Deploy with rsync, 17ms between files, 19.202s between servers.
# DeletedWanted: config0 is deleted, though site/d.yaml declares it
seed: 123
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: site/d.yaml
- rest
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config0
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 17ms
    between-servers: 19s 202ms
    order: 0
    leaves-out: null
