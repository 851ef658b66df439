# Servers: 1, with --on-file-removal keep
#   1.   put widget1 into a.yaml
#   2.   put map4 into a.yaml
#   3.   patch map4 from c.yaml, by name
#   4. Mend all, and expect the cluster to match.
#   5.   put chart1 into c.yaml
#   6.   skip c.yaml
#   7.   give crd.yaml an object that the server refuses
#   8.   put map4 into chart1
#   9. After a rest, run `manifestd deploy`, with 24.186s between files; on a, the power fails after 9 more requests or disk writes, and it is down for 148ms.
# NeverMatches: the site has gone back, but map4 has the stamps (Some(5), None) and should have (5, Some(8))
seed: 103031
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: a.yaml
- edit:
    put:
      thing: map4
      into: a.yaml
- edit:
    patch:
      target: map4
      from: c.yaml
      by-label: false
- heal
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: skipped
- edit:
    spoil:
      file: crd.yaml
      with: refused
- edit:
    put:
      thing: map4
      into: chart1
- deploy-by-command:
    gap: 24s 186ms
    killed-after: null
    faults:
    - - 0
      - kill:
          after: 9
          death:
            power-cut: true
            down: 148ms
