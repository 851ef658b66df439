# Servers: 1, with --on-file-removal prune
#   1.   patch map5 from a.yaml, by label
#   2.   put chart2 into a.yaml
#   3.   give a.yaml on-failure: rollback
#   4.   put map5 into site/d.yaml
#   5. Mend all, and expect the cluster to match.
#   6.   break a template of chart2
#   7.   patch map5 from b.yaml, by name
#   8. After a rest, run `manifestd deploy`, with 0ns between files; on a, all watches expire; on a, TooManyRequests strikes a request after 1 good ones, 3 times; on a, all watches lag by 0ns.
# NeverMatches: the site has gone back, but map5 has the stamps (Some(11), None) and should have (11, Some(2))
seed: 20756
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    patch:
      target: map5
      from: a.yaml
      by-label: true
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    guard: a.yaml
- edit:
    put:
      thing: map5
      into: site/d.yaml
- heal
- edit:
    spoil-chart:
      chart: 2
      with: template
- edit:
    patch:
      target: map5
      from: b.yaml
      by-label: false
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults:
    - - 1
      - expire-watches
    - - 1
      - requests:
          mishap: too-many-requests
          after: 1
          times: 3
    - - 1
      - lag-watches: 0s
