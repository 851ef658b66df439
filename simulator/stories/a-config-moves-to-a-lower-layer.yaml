# Servers: 1, with --on-file-removal prune
#   1.   put config1 into site/d.yaml
#   2. Deploy with rsync.
#   3. Let 24.494s pass.
#   4.   put config1 into vendor/u.yaml
#   5. Deploy with cp, shuffled.
# FalseReady: u is Ready, but config1 has the stamp Some(2), not 7
seed: 20541
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: config1
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 24s 494ms
- edit:
    put:
      thing: config1
      into: vendor/u.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 652
    leaves-out: null
