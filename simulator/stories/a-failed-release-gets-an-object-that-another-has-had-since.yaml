# Servers: 1, with --on-file-removal keep
#   1.   put chart0 into site/d.yaml
#   2.   put map4 into chart0
#   3. Mend all, and expect the cluster to match.
#   4.   put chart1 into b.yaml
#   5.   put map4 into chart1
#   6.   give chart1 an object that the server refuses
#   7. After a rest, run `manifestd deploy`, with 28ms between files; on a, LostRequest strikes a request after 5 good ones, 3 times; on a, the agent is killed after 8 more requests or disk writes, and it is down for 127ms; on a, LostRequest strikes a request after 2 good ones, 5 times.
# NeverMatches: map4 has the stamps (Some(7), None) and should have (22, None)
seed: 131073
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: chart0
- heal
- edit:
    put:
      thing: chart1
      into: b.yaml
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    spoil-chart:
      chart: 1
      with: refused
- deploy-by-command:
    gap: 28ms
    killed-after: null
    faults:
    - - 0
      - requests:
          mishap: lost-request
          after: 5
          times: 3
    - - 0
      - kill:
          after: 8
          death:
            power-cut: false
            down: 127ms
    - - 0
      - requests:
          mishap: lost-request
          after: 2
          times: 5
