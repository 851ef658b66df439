# The event of a new .manifestdignore is lost, and the file that it names is still not applied.
seed: 10181
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: site/d.yaml
- heal
- fault:
    server: 0
    fault:
      lose-events: 1
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    spoil:
      file: site/e.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
