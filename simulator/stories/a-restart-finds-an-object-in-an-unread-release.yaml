# Servers: 1, with --on-file-removal prune
#   1.   put chart0 into c.yaml
#   2. After a rest, run `manifestd deploy`, with 17ms between files; on a, helm is killed after 8 more requests.
#   3.   put map5 into chart0
#   4.   put chart0 into a.yaml
#   5.   put chart2 into b.yaml
#   6. After a rest, run `manifestd deploy`, with 26ms between files; on a, LostAnswer strikes a request after 2 good ones, 1 times.
#   7.   put chart0 into vendor/v.yaml
#   8.   give vendor/v.yaml a syntax error
#   9.   put map5 into chart2
#  10. Deploy with rsync.
#  11. Let all come to rest.
#  12. On a, run `manifestd rollback a.yaml`.
#  13. On a, run `manifestd run --once`.
# FalseReady: chart0 is Ready, but map5 has the stamp Some(26), not 7
seed: 130277
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: c.yaml
- deploy-by-command:
    gap: 17ms
    killed-after: null
    faults:
    - - 0
      - kill-helm:
          after: 8
- edit:
    put:
      thing: map5
      into: chart0
- edit:
    put:
      thing: chart0
      into: a.yaml
- edit:
    put:
      thing: chart2
      into: b.yaml
- deploy-by-command:
    gap: 26ms
    killed-after: null
    faults:
    - - 0
      - requests:
          mishap: lost-answer
          after: 2
          times: 1
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
- edit:
    spoil:
      file: vendor/v.yaml
      with: syntax
- edit:
    put:
      thing: map5
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- run:
    server: 0
    command:
      rollback: a.yaml
- run:
    server: 0
    command: once
