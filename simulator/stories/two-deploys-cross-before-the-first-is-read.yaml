# Servers: 3, with --on-file-removal keep
#   1.   put crd into vendor/v.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4.   put config0 into vendor/site/w.yaml
#   5.   patch map3 from c.yaml, by name
#   6. Deploy with cp, 21ms between files, shuffled.
#   7.   put chart1 into vendor/site/w.yaml
#   8. Deploy with rsync, 26ms between files, 19.69s between servers.
# DeletedWanted: chart1 is deleted, though site/w.yaml declares it
seed: 21344
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: vendor/v.yaml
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
      thing: config0
      into: vendor/site/w.yaml
- edit:
    patch:
      target: map3
      from: c.yaml
      by-label: false
- deploy:
    in-place: true
    wipe-first: false
    gap: 21ms
    between-servers: 0s
    order: 104
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 26ms
    between-servers: 19s 690ms
    order: 0
    leaves-out: null
