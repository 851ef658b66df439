# Servers: 2, with --on-file-removal keep
#   1.   put crd into c.yaml
#   2.   put widget1 into a.yaml
#   3. Deploy with rsync.
#   4. Let 10.038s pass.
#   5.   put widget1 into local.yaml
#   6. Deploy with rsync, 4.871s between files, 1.505s between servers.
#   7.   put widget1 into a.yaml
#   8.   give a.yaml a syntax error
#   9. Deploy with cp, 18.61s between servers, shuffled.
# DeletedHeld: widget1 is deleted, though a.yaml, which cannot be applied, names it
seed: 22018
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: c.yaml
- edit:
    put:
      thing: widget1
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 10s 38ms
- edit:
    put:
      thing: widget1
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 4s 871ms
    between-servers: 1s 505ms
    order: 0
    leaves-out: null
- edit:
    put:
      thing: widget1
      into: a.yaml
- edit:
    spoil:
      file: a.yaml
      with: syntax
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 18s 610ms
    order: 851
    leaves-out: null
