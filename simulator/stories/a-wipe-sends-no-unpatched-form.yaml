# A patched file comes back before its Patch does.
seed: 43
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: c.yaml
- edit:
    patch:
      target: map0
      from: site/d.yaml
      by-label: false
- heal
- deploy:
    in-place: false
    wipe-first: true
    gap: 3s 554ms
    between-servers: 0s
    order: 0
    leaves-out: null
