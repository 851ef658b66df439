# Servers: 1, with --on-file-removal prune
#   1.   put map0 into b.yaml
#   2.   patch map4 from site/d.yaml, by label
#   3.   give site/d.yaml on-failure: rollback
#   4. Mend all, and expect the cluster to match.
#   5.   skip b.yaml
#   6.   put map0 into site/d.yaml
#   7. Deploy with rsync.
#   8. Let all come to rest.
# DeletedWanted: map0 is deleted, though site/d.yaml declares it
seed: 10
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: b.yaml
- edit:
    patch:
      target: map4
      from: site/d.yaml
      by-label: true
- edit:
    guard: site/d.yaml
- heal
- edit:
    spoil:
      file: b.yaml
      with: skipped
- edit:
    put:
      thing: map0
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
