# Servers: 1, with --on-file-removal prune
#   1.   put map4 into c.yaml
#   2.   put chart0 into vendor/site/w.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   put chart0 into c.yaml
#   6.   ignore c.yaml
#   7.   put map2 into site/d.yaml
#   8. Deploy with rsync, 5.024s between files.
# DeletedWanted: chart0 is deleted, though site/w.yaml declares it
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
