# Servers: 2, with --on-file-removal keep
#   1.   put chart0 into site/d.yaml
#   2.   put map4 into chart0
#   3.   put map5 into chart0
#   4.   patch map4 from site/d.yaml, by name
#   5. Deploy with rsync.
#   6.   put map4 into c.yaml
#   7. Deploy with rsync, 30ms between files, 1.84s between servers.
#   8.   cut site/d.yaml to zero bytes
#   9. Deploy with rsync.
#  10. Let all come to rest.
#  11.   patch map5 from b.yaml, by name
#  12. Deploy with rsync, 24ms between files, 16.801s between servers.
#  13. Let all come to rest.
# Superseded: chart0 is written with the stamp 11 over Some(17), though that is not in force
seed: 20088
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: chart0
- edit:
    put:
      thing: map5
      into: chart0
- edit:
    patch:
      target: map4
      from: site/d.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map4
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 30ms
    between-servers: 1s 840ms
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: site/d.yaml
      with: zero-bytes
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
      target: map5
      from: b.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 24ms
    between-servers: 16s 801ms
    order: 0
    leaves-out: null
- rest
