# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into b.yaml
#   2.   put chart0 into c.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   give c.yaml an object that the server refuses
#   5.   put map4 into chart2
#   6.   remove b.yaml
#   7.   give c.yaml on-failure: rollback
#   8.   rename c.yaml to b.yaml
#   9. Deploy with rsync.
#  10. Let 12.035s pass.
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
- edit:
    put:
      thing: chart0
      into: c.yaml
- heal
- edit:
    spoil:
      file: c.yaml
      with: refused
- edit:
    put:
      thing: map4
      into: chart2
- edit:
    remove: b.yaml
- edit:
    guard: c.yaml
- edit:
    rename:
      from: c.yaml
      to: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 12s 35ms
