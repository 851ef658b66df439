# Servers: 3, with --on-file-removal prune
#   1.   put chart1 into local.yaml
#   2.   put map4 into chart1
#   3. Deploy with rsync.
#   4. Let 13.047s pass.
#   5. On c, run `manifestd suspend --all`.
#   6. Let 10.66s pass.
#   7. Let 11.69s pass.
#   8. Deploy with rsync, after a wipe.
#   9.   remove local.yaml
#  10.   put map4 into c.yaml
#  11. Mend all, and expect the cluster to match.
#  12.   remove c.yaml
# NeverMatches: ConfigMap default/map4 is left over
seed: 73216
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: local.yaml
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 13s 47ms
- run:
    server: 2
    command: suspend-all
- pause: 10s 660ms
- pause: 11s 690ms
- deploy:
    in-place: false
    wipe-first: true
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    remove: local.yaml
- edit:
    put:
      thing: map4
      into: c.yaml
- heal
- edit:
    remove: c.yaml
