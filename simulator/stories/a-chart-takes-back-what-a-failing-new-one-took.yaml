# Servers: 1, with --on-file-removal keep
#   1.   put chart0 into site/d.yaml
#   2.   put map4 into chart0
#   3.   put chart0 into a.yaml
#   4. After a rest, run `manifestd deploy`, with 18.698s between files, and kill it after 1; on a, TooManyRequests strikes a request after 5 good ones, 1 times; on a, TooManyRequests strikes a request after 4 good ones, 6 times; on a, LostAnswer strikes a request after 4 good ones, 6 times.
#   5.   remove a.yaml
#   6.   put chart1 into b.yaml
#   7.   put map4 into chart1
#   8.   give chart1 an object that the server refuses
#   9. After a rest, run `manifestd deploy`, with 28ms between files; on a, LostRequest strikes a request after 5 good ones, 3 times; on a, the agent is killed after 8 more requests or disk writes, and it is down for 127ms; on a, LostRequest strikes a request after 2 good ones, 5 times.
# NeverMatches: the site has gone back, but map4 has the stamps (Some(23), None) and should have (7, None)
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
- edit:
    put:
      thing: chart0
      into: a.yaml
- deploy-by-command:
    gap: 18s 698ms
    killed-after: 1
    faults:
    - - 0
      - requests:
          mishap: too-many-requests
          after: 5
          times: 1
    - - 0
      - requests:
          mishap: too-many-requests
          after: 4
          times: 6
    - - 0
      - requests:
          mishap: lost-answer
          after: 4
          times: 6
- edit:
    remove: a.yaml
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
