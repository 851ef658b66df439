# A chart moves into an ignored file, which wants nothing and extends no delay. So it is pruned.
seed: 39
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: c.yaml
- edit:
    put:
      thing: chart0
      into: vendor/site/w.yaml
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
      thing: chart0
      into: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: ignored
- edit:
    put:
      thing: map2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 5s 24ms
    between-servers: 1s 685ms
    order: 0
    leaves-out: null
