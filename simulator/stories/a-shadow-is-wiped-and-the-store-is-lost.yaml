# Servers: 1, with --on-file-removal keep
#   1.   put widget0 into vendor/site/w.yaml
#   2. Mend all, and expect the cluster to match.
#   3.   drop crd
#   4.   shadow the vendor's site/w.yaml
#   5. Deploy with cp, 27ms between files, shuffled.
#   6. On a: the agent restarts with an empty state directory.
#   7.   put map5 into vendor/u.yaml
#   8. Deploy with cp, after a wipe, 2.748s between files, shuffled.
# Superseded: widget0 is written with the stamp 16 over Some(11), though that is not in force
seed: 23129
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget0
      into: vendor/site/w.yaml
- heal
- edit:
    drop: crd
- edit:
    shadow: site/w.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 27ms
    between-servers: 1s 671ms
    order: 749
    leaves-out: null
- fault:
    server: 0
    fault: lose-state
- edit:
    put:
      thing: map5
      into: vendor/u.yaml
- deploy:
    in-place: true
    wipe-first: true
    gap: 2s 748ms
    between-servers: 0s
    order: 72
    leaves-out: null
