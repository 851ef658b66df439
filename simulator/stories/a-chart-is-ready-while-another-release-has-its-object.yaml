# Servers: 1, with --on-file-removal prune
#   1.   put chart3 into b.yaml
#   2.   put map4 into chart3
#   3. Mend all, and expect the cluster to match.
#   4.   put chart1 into c.yaml
#   5.   put map4 into chart1
#   6.   give b.yaml a Deployment that never runs
#   7.   put config1 into c.yaml
#   8. After a rest, run `manifestd deploy`, with 21ms between files; on a, inotify loses 1 events; on a, the disk is full for 24.545s; on a, helm is killed after 18 more requests.
# FalseReady: chart1 is Ready, but map4 has the stamp Some(7), not 17
seed: 21894
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: b.yaml
- edit:
    put:
      thing: map4
      into: chart3
- heal
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    spoil:
      file: b.yaml
      with: unhealthy
- edit:
    put:
      thing: config1
      into: c.yaml
- deploy-by-command:
    gap: 21ms
    killed-after: null
    faults:
    - - 0
      - lose-events: 1
    - - 0
      - full-disk: 24s 545ms
    - - 0
      - kill-helm:
          after: 18
