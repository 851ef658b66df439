# A server records its first copy only after another has recorded the second.
seed: 123
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: site/d.yaml
- rest
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config0
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 17ms
    between-servers: 19s 202ms
    order: 0
    leaves-out: null
