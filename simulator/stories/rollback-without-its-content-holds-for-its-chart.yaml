# An object moves to a chart whose file is rolled back, and the node loses the earlier content.
seed: 5029
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: local.yaml
- edit:
    put:
      thing: map3
      into: chart3
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    guard: local.yaml
- heal
- edit:
    spoil:
      file: local.yaml
      with: refused
- edit:
    guard: site/d.yaml
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 10s 640ms
- fault:
    server: 1
    fault: lose-state
