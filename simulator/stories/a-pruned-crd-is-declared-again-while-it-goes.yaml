# Servers: 1, with --on-file-removal prune
#   1.   put crd into site/d.yaml
#   2.   put map4 into b.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   ignore site/d.yaml
#   6. Deploy with rsync.
#   7. On a, run `manifestd prune site/d.yaml`.
#   8.   change map4
# FalseReady: d is Ready, but crd has the stamp None, not 2
seed: 129518
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    spoil:
      file: site/d.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command:
      prune: site/d.yaml
- edit:
    change: map4
