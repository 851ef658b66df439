# A deploy that brings only a mark is killed before its copy.
seed: 5010
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: c.yaml
      with: skipped
- deploy-by-command:
    gap: 0s
    killed-after: 0
    faults: []
