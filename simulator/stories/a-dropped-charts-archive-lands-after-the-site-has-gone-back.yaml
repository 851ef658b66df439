# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into a.yaml
#   2.   put chart3 into a.yaml
#   3.   put map4 into chart2
#   4. After a rest, run `manifestd deploy`, with 0ns between files.
#   5.   put map4 into chart3
#   6.   break a template of chart3
#   7.   drop chart2
#   8. After a rest, run `manifestd deploy`, with 16.99s between files; on a, LostAnswer strikes a request after 4 good ones, 2 times.
# DeletedOnTrial: ConfigMap default/map4 was there before a deploy that went back, and has been deleted
seed: 21645
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    put:
      thing: chart3
      into: a.yaml
- edit:
    put:
      thing: map4
      into: chart2
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults: []
- edit:
    put:
      thing: map4
      into: chart3
- edit:
    spoil-chart:
      chart: 3
      with: template
- edit:
    drop: chart2
- deploy-by-command:
    gap: 16s 990ms
    killed-after: null
    faults:
    - - 1
      - requests:
          mishap: lost-answer
          after: 4
          times: 2
