# A server that runs no Helm does not pass a vendor's upgrade whose chart is not deployed.
seed: 260
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart0
      into: vendor/site/w.yaml
- fault:
    server: 1
    fault:
      kill:
        after: 40
        death:
          power-cut: false
          down: 35s 147ms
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
      into: vendor/site/w.yaml
- edit:
    spoil-chart:
      chart: 1
      with: template
- edit:
    drop: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 13s 815ms
    order: 0
    leaves-out: null
- pause: 23s 266ms
