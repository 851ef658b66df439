# The store is lost while a patch file is copied in place. The Addon knows of the patch.
seed: 124
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: site/e.yaml
- edit:
    patch:
      target: widget1
      from: site/d.yaml
      by-label: false
- heal
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 896
    leaves-out: null
