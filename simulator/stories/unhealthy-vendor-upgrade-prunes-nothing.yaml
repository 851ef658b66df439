# A vendor's upgrade whose Deployment never runs keeps what it has dropped.
seed: 16
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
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
    spoil:
      file: vendor/v.yaml
      with: unhealthy
- edit:
    drop: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 16ms
    between-servers: 1s 197ms
    order: 0
    leaves-out: null
- rest
