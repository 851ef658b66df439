# 1.   put widget1 into site/e.yaml
# 2.   patch widget1 from site/d.yaml, by name
# 3. Mend all, and expect the cluster to match.
# 4. On a: the agent restarts with an empty state directory.
# 5.   put chart0 into site/d.yaml
# 6. Deploy with cp, shuffled.
# 7. Mend all, and expect the cluster to match.
# Unpatched: widget1 is written without its Patch
seed: 124
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: site/e.yaml
- edit:
    patch:
      target: widget1
      from: site/d.yaml
      by-label: false
- heal
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 896
    leaves-out: null
