# Servers: 1, with --on-file-removal keep
#   1.   put map0 into site/d.yaml
#   2.   put chart0 into c.yaml
#   3.   put map4 into chart0
#   4. Mend all, and expect the cluster to match.
#   5.   drop chart0
#   6.   give site/d.yaml an object that the server refuses
#   7.   put map4 into a.yaml
#   8. After a rest, run `manifestd deploy`, with 0ns between files.
# NeverMatches: the site has gone back, but map4 has the stamps (Some(15), None) and should have (10, None)
seed: 21887
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: site/d.yaml
- edit:
    put:
      thing: chart0
      into: c.yaml
- edit:
    put:
      thing: map4
      into: chart0
- heal
- edit:
    drop: chart0
- edit:
    spoil:
      file: site/d.yaml
      with: refused
- edit:
    put:
      thing: map4
      into: a.yaml
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults: []
