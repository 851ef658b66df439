# Servers: 1, with --on-file-removal prune
#   1.   put map0 into c.yaml
#   2.   patch map0 from site/d.yaml, by name
#   3. Mend all, and expect the cluster to match.
#   4. Deploy with rsync, after a wipe, 3.554s between files.
# Unpatched: map0 is written without its Patch
seed: 43
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: c.yaml
- edit:
    patch:
      target: map0
      from: site/d.yaml
      by-label: false
- heal
- deploy:
    in-place: false
    wipe-first: true
    gap: 3s 554ms
    between-servers: 0s
    order: 0
    leaves-out: null
