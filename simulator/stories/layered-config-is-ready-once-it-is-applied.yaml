# A vendor's config is declared by the operator's file, which has yet to apply it.
seed: 5068
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: config2
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config1
      into: vendor/site/w.yaml
- edit:
    put:
      thing: config2
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 22ms
    between-servers: 1s 542ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config1
      into: site/e.yaml
