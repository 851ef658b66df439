# Servers: 1, with --on-file-removal prune
#   1.   patch map2 from a.yaml, by name
#   2. Mend all, and expect the cluster to match.
#   3. On a: the agent restarts with an empty state directory.
#   4.   put map2 into vendor/site/w.yaml
#   5. Deploy with rsync, after a wipe, 6.733s between files.
# Unpatched: map2 is written without its Patch
seed: 22318
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    patch:
      target: map2
      from: a.yaml
      by-label: false
- heal
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: map2
      into: vendor/site/w.yaml
- deploy:
    in-place: false
    wipe-first: true
    gap: 6s 733ms
    between-servers: 0s
    order: 0
    leaves-out: null
