# Servers: 2, with --on-file-removal prune
#   1.   put map4 into a.yaml
#   2.   put map3 into site/d.yaml
#   3. Deploy with rsync.
#   4.   give a.yaml a syntax error
#   5.   put map4 into local.yaml
#   6. Deploy with cp, shuffled.
#   7. Let all come to rest.
#   8. On b: the power fails after 9 more requests or disk writes, and it is down for 27.701s.
#   9. Deploy with rsync, after a wipe, 1.45s between files, 10.69s between servers, shuffled.
# DeletedWanted: map4 is deleted, though local.yaml declares it
seed: 208335
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: a.yaml
- edit:
    put:
      thing: map3
      into: site/d.yaml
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
      with: syntax
- edit:
    put:
      thing: map4
      into: local.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 57
    leaves-out: null
- rest
- fault:
    server: 1
    fault:
      kill:
        after: 9
        death:
          power-cut: true
          down: 27s 701ms
- deploy:
    in-place: false
    wipe-first: true
    gap: 1s 450ms
    between-servers: 10s 690ms
    order: 313
    leaves-out: null
