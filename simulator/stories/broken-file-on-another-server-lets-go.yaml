# A broken file on another server stops naming an object, which is on its way to a third file.
seed: 10481
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: b.yaml
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: local.yaml
- edit:
    spoil:
      file: local.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 6s 410ms
    between-servers: 1s 928ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    change: map4
- deploy:
    in-place: false
    wipe-first: false
    gap: 19ms
    between-servers: 0s
    order: 424
    leaves-out: 0
