# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into b.yaml
#   2. Mend all, and expect the cluster to match.
#   3.   put map4 into chart2
#   4.   remove b.yaml
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7.   put map1 into b.yaml
#   8.   give b.yaml an object that the server refuses
#   9.   give b.yaml on-failure: rollback
#  10. Deploy with rsync.
#  11. Let all come to rest.
# DeletedWanted: map4 is deleted, though chart2 has it
seed: 201740
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: b.yaml
- heal
- edit:
    put:
      thing: map4
      into: chart2
- edit:
    remove: b.yaml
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
      thing: map1
      into: b.yaml
- edit:
    spoil:
      file: b.yaml
      with: refused
- edit:
    guard: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
