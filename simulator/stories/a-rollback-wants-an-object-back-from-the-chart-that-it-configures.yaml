# Servers: 1, with --on-file-removal keep
#   1.   put map4 into site/e.yaml
#   2. Deploy with rsync.
#   3.   put chart3 into site/d.yaml
#   4.   put map4 into chart3
#   5.   put config3 into site/e.yaml
#   6. Deploy with rsync, 1.316s between files.
#   7. Let 19.732s pass.
#   8. On a, run `manifestd rollback site/e.yaml`.
# NeverMatches: Addon kube-system/e is not Ready: site/e.yaml is rolled back to its content 1, as the operator asked for that; change the file, or try it again with `manifestd resume e`; that content is not Ready: being applied
seed: 107134
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart3
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: chart3
- edit:
    put:
      thing: config3
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 316ms
    between-servers: 1s 422ms
    order: 0
    leaves-out: null
- pause: 19s 732ms
- run:
    server: 0
    command:
      rollback: site/e.yaml
