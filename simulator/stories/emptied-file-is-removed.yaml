# A file is left empty and then removed. Its objects are pruned.
seed: 10369
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map0
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 20ms
    between-servers: 13s 170ms
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: site/e.yaml
      with: zero-bytes
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 467
    leaves-out: null
- edit:
    remove: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 36ms
    order: 0
    leaves-out: null
