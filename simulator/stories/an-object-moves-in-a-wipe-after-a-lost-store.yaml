# Servers: 1, with --on-file-removal prune
#   1.   patch widget1 from site/e.yaml, by label
#   2.   put widget1 into site/d.yaml
#   3. Mend all, and expect the cluster to match.
#   4. On a: the agent restarts with an empty state directory.
#   5.   put widget1 into vendor/v.yaml
#   6. Deploy with rsync, after a wipe, 2.92s between files.
# Unpatched: widget1 is written without its Patch
seed: 75006
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    patch:
      target: widget1
      from: site/e.yaml
      by-label: true
- edit:
    put:
      thing: widget1
      into: site/d.yaml
- heal
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: widget1
      into: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: true
    gap: 2s 920ms
    between-servers: 12s 902ms
    order: 0
    leaves-out: 1
