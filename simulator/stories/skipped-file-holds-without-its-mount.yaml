# A skipped file below a folder that has lost its mount still holds what it names.
seed: 5058
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: a.yaml
- edit:
    put:
      thing: map1
      into: chart0
- heal
- edit:
    put:
      thing: map1
      into: site/d.yaml
- edit:
    spoil:
      file: site/d.yaml
      with: skipped
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 0
    whole-directory: false
    reboot: false
