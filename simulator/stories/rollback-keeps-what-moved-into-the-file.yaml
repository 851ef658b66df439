# An object moves into a file whose change is rolled back.
seed: 10
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: b.yaml
- edit:
    patch:
      target: map4
      from: site/d.yaml
      by-label: true
- edit:
    guard: site/d.yaml
- heal
- edit:
    spoil:
      file: b.yaml
      with: skipped
- edit:
    put:
      thing: map0
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
