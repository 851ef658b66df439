# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into c.yaml
#   2.   put map4 into chart2
#   3. Deploy with rsync.
#   4.   drop map4
#   5.   give c.yaml a syntax error
#   6. After a rest, run `manifestd deploy`, with 18.09s between files; on a, the clock is set 0 s ahead; on a, helm is killed after 7 more requests.
# DeletedOnTrial: ConfigMap default/map4 was there before a deploy that went back, and has been deleted
seed: 21709
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: c.yaml
- edit:
    put:
      thing: map4
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    drop: map4
- edit:
    spoil:
      file: c.yaml
      with: syntax
- deploy-by-command:
    gap: 18s 90ms
    killed-after: null
    faults:
    - - 0
      - clock:
          seconds-ahead: 0
    - - 0
      - kill-helm:
          after: 7
