# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put chart1 into a.yaml
#   2.   put map4 into chart1
#   3. Deploy with rsync.
#   4.   ignore a.yaml
#   5.   put chart1 into c.yaml
#   6. Deploy with rsync, 19.916s between servers.
#   7.   put map4 into site/d.yaml
#   8.   give a.yaml a syntax error
#   9. Let all come to rest.
#  10.   put map0 into chart1
#  11. Deploy with rsync.
#  12. Let all come to rest.
#  13.   put map4 into a.yaml
#  14.   drop chart1
#  15. Deploy with rsync, 21ms between files, 1.499s between servers.
# DeletedInDoubt: map0 is deleted, though chart1 had it, and is in doubt or fails
seed: 119974
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart1
      into: a.yaml
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: a.yaml
      with: ignored
- edit:
    put:
      thing: chart1
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 19s 916ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map4
      into: site/d.yaml
- edit:
    spoil:
      file: a.yaml
      with: syntax
- rest
- edit:
    put:
      thing: map0
      into: chart1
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
      thing: map4
      into: a.yaml
- edit:
    drop: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 21ms
    between-servers: 1s 499ms
    order: 0
    leaves-out: null
