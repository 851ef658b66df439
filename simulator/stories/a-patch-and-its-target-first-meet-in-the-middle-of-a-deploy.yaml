# Servers: 3, with --on-file-removal prune
#   1.   put widget0 into local.yaml
#   2.   put map3 into a.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   patch widget0 from b.yaml, by label
#   5. Deploy with rsync, after a rest and not to c.
#   6.   put map3 into vendor/site/w.yaml
#   7.   change widget0
#   8. Deploy with cp, shuffled, after a rest and not to a.
# Unpatched: widget0 is written without its Patch
seed: 74535
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget0
      into: local.yaml
- edit:
    put:
      thing: map3
      into: a.yaml
- heal
- edit:
    patch:
      target: widget0
      from: b.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 2
- edit:
    put:
      thing: map3
      into: vendor/site/w.yaml
- edit:
    change: widget0
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 791
    leaves-out: 0
