# A new shadow is wiped before any commit, and the agent is killed before it is back.
seed: 10178
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: vendor/v.yaml
- edit:
    put:
      thing: map4
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map1
      into: a.yaml
- fault:
    server: 0
    fault:
      kill:
        after: 30
        death:
          power-cut: false
          down: 2s 201ms
- edit:
    shadow: v.yaml
- edit:
    spoil:
      file: site/d.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 388ms
    between-servers: 1s 542ms
    order: 418
    leaves-out: null
- deploy:
    in-place: true
    wipe-first: true
    gap: 5s 601ms
    between-servers: 0s
    order: 15
    leaves-out: null
