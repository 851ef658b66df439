# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put crd into a.yaml
#   2.   put widget0 into a.yaml
#   3. Deploy with rsync.
#   4. Let 21.017s pass.
#   5. On b: the power fails after 8 more requests or disk writes, and it is down for 21.782s.
#   6.   put chart0 into site/e.yaml
#   7.   put widget0 into chart0
#   8. Deploy with rsync, 17.971s between servers.
# DeletedWanted: widget0 is deleted, though chart0 renders it
seed: 102311
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: crd
      into: a.yaml
- edit:
    put:
      thing: widget0
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 21s 17ms
- fault:
    server: 1
    fault:
      kill:
        after: 8
        death:
          power-cut: true
          down: 21s 782ms
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- edit:
    put:
      thing: widget0
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 17s 971ms
    order: 0
    leaves-out: null
