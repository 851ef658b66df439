# Servers: 1, with --on-file-removal keep
#   1.   put crd into c.yaml
#   2.   put chart2 into c.yaml
#   3.   put map4 into chart2
#   4.   put map1 into chart2
#   5.   put widget0 into chart2
#   6.   patch widget0 from c.yaml, by label
#   7. Deploy with rsync.
#   8.   put config2 into local.yaml
#   9.   remove c.yaml
#  10.   put widget0 into local.yaml
#  11. After a rest, run `manifestd deploy`, with 0ns between files, and kill it after 2; on a, the chart repository is down for 4.485s; on a, LostRequest strikes a request after 3 good ones, 3 times.
# NeverMatches: widget0 has the stamps (Some(26), Some(19)) and should have (26, None)
seed: 101990
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: c.yaml
- edit:
    put:
      thing: chart2
      into: c.yaml
- edit:
    put:
      thing: map4
      into: chart2
- edit:
    put:
      thing: map1
      into: chart2
- edit:
    put:
      thing: widget0
      into: chart2
- edit:
    patch:
      target: widget0
      from: c.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config2
      into: local.yaml
- edit:
    remove: c.yaml
- edit:
    put:
      thing: widget0
      into: local.yaml
- deploy-by-command:
    gap: 0s
    killed-after: 2
    faults:
    - - 2
      - repository-outage: 4s 485ms
    - - 0
      - requests:
          mishap: lost-request
          after: 3
          times: 3
