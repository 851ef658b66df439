# Servers: 1, with --on-file-removal keep
#   1.   put map4 into c.yaml
#   2.   patch map4 from b.yaml, by label
#   3. Deploy with rsync.
#   4. Let 23.269s pass.
#   5.   ignore b.yaml
#   6. Deploy with rsync.
#   7. Let all come to rest.
# Unpatched: map4 is written without its Patch
seed: 17
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: c.yaml
- edit:
    patch:
      target: map4
      from: b.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 23s 269ms
- edit:
    spoil:
      file: b.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
