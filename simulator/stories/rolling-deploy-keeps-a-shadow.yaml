# A server gets the vendor's new file before its shadow, and must not send it.
seed: 12
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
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
      into: chart0
- edit:
    shadow: v.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 1s 434ms
    between-servers: 1s 761ms
    order: 67
    leaves-out: null
