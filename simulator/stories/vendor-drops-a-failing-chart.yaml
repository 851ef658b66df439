# A vendor drops a chart that fails and keeps its config. The trial does not wait for that chart.
seed: 10478
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- edit:
    spoil-chart:
      chart: 1
      with: template
- edit:
    put:
      thing: config1
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 7s 73ms
- edit:
    drop: chart1
