# Servers: 2, with --on-file-removal prune
#   1.   put chart2 into local.yaml
#   2.   put map1 into chart2
#   3.   put widget0 into a.yaml
#   4. Mend all, and expect the cluster to match.
#   5.   give crd.yaml a Deployment that never runs
#   6.   change chart2
#   7. After a rest, run `manifestd deploy`, with 0ns between files.
# NeverMatches: the site has gone back, but map1 has the stamps (Some(17), None) and should have (7, None)
seed: 40302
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
      thing: map1
      into: chart2
- edit:
    put:
      thing: widget0
      into: a.yaml
- heal
- edit:
    spoil:
      file: crd.yaml
      with: unhealthy
- edit:
    change: chart2
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults: []
