# A patch file is ignored, and its patches are carried over.
seed: 17
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: c.yaml
- edit:
    patch:
      target: map4
      from: b.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 23s 269ms
- edit:
    spoil:
      file: b.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
