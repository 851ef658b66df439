# Servers: 3, with --on-file-removal prune
#   1.   put crd into c.yaml
#   2.   put widget0 into b.yaml
#   3. Deploy with rsync.
#   4.   ignore b.yaml
#   5. Deploy with rsync, after a rest and not to c.
#   6.   rename b.yaml to site/e.yaml
#   7.   put widget0 into c.yaml
#   8. Deploy with rsync, after a rest and not to b.
#   9. Let 12.342s pass.
#  10.   put map2 into b.yaml
#  11.   skip b.yaml
#  12.   drop widget0
#  13. Deploy with rsync, 17ms between files.
seed: 8
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: c.yaml
- edit:
    put:
      thing: widget0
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
    between-servers: 0s
    order: 0
    leaves-out: 2
- edit:
    rename:
      from: b.yaml
      to: site/e.yaml
- edit:
    put:
      thing: widget0
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 1
- pause: 12s 342ms
- edit:
    put:
      thing: map2
      into: b.yaml
- edit:
    spoil:
      file: b.yaml
      with: skipped
- edit:
    drop: widget0
- deploy:
    in-place: false
    wipe-first: false
    gap: 17ms
    between-servers: 0s
    order: 0
    leaves-out: null
