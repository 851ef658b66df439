# Servers: 2, with --on-file-removal prune
#   1.   put widget1 into c.yaml
#   2.   put config0 into a.yaml
#   3. Deploy with rsync.
#   4.   change widget1
#   5.   drop config0
#   6. Deploy with rsync, after a rest and not to a.
#   7. Let 13.807s pass.
#   8.   put config0 into vendor/v.yaml
#   9. Deploy with cp, 757ms between files, shuffled.
# FalseReady: v is Ready, but config0 has the stamp None, not 14
seed: 105133
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: c.yaml
- edit:
    put:
      thing: config0
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    change: widget1
- edit:
    drop: config0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- pause: 13s 807ms
- edit:
    put:
      thing: config0
      into: vendor/v.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 757ms
    between-servers: 0s
    order: 945
    leaves-out: null
