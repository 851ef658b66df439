# Servers: 3, with --on-file-removal prune
#   1.   put map4 into b.yaml
#   2. Deploy with rsync.
#   3.   ignore b.yaml
#   4. Deploy with rsync, 14.917s between servers.
#   5.   patch map2 from site/d.yaml, by label
#   6.   patch map4 from c.yaml, by name
#   7.   put map2 into b.yaml
#   8. Deploy with rsync.
#   9. Let all come to rest.
#  10.   patch map2 from b.yaml, by name
#  11.   put map4 into site/d.yaml
# Unpatched: map4 is written without its Patch
seed: 74880
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: b.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 14s 917ms
    order: 0
    leaves-out: null
- edit:
    patch:
      target: map2
      from: site/d.yaml
      by-label: true
- edit:
    patch:
      target: map4
      from: c.yaml
      by-label: false
- edit:
    put:
      thing: map2
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    patch:
      target: map2
      from: b.yaml
      by-label: false
- edit:
    put:
      thing: map4
      into: site/d.yaml
