# Servers: 2, with --on-file-removal prune
#   1.   put map0 into a.yaml
#   2.   put chart2 into c.yaml
#   3. Deploy with rsync.
#   4.   patch map0 from c.yaml, by label
#   5.   put chart1 into a.yaml
#   6. Deploy with rsync, after a rest and not to a.
#   7. Let all come to rest.
#   8. On b, run `manifestd suspend c.yaml`.
# Unpatched: map0 is written without its Patch
seed: 112682
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: a.yaml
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
- edit:
    patch:
      target: map0
      from: c.yaml
      by-label: true
- edit:
    put:
      thing: chart1
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- rest
- run:
    server: 1
    command:
      suspend: c.yaml
