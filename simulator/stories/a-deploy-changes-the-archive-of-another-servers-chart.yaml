# Servers: 2, with --on-file-removal prune
#   1.   put chart2 into local.yaml
#   2.   put widget1 into chart2
#   3. Mend all, and expect the cluster to match.
#   4.   drop chart2
#   5.   put chart2 into a.yaml
#   6. After a rest, run `manifestd deploy`, with 0ns between files.
# DeletedOnTrial: Widget default/widget1 was there before a deploy that went back, and has been deleted
seed: 23123
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: local.yaml
- edit:
    put:
      thing: widget1
      into: chart2
- heal
- edit:
    drop: chart2
- edit:
    put:
      thing: chart2
      into: a.yaml
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults: []
