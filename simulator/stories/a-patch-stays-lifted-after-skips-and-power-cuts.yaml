# Servers: 2, with --on-file-removal keep
#   1. Mend all, and expect the cluster to match.
#   2.   put chart0 into vendor/v.yaml
#   3.   give vendor/v.yaml a Deployment that never runs
#   4.   put chart2 into c.yaml
#   5.   drop chart0
#   6.   put map4 into b.yaml
#   7.   patch map4 from c.yaml, by name
#   8. Let all come to rest.
#   9. On b, run `manifestd rollback b.yaml`.
#  10. Deploy with cp, 1.427s between files, shuffled.
#  11. Mend all, and expect the cluster to match.
#  12. Mend all, and expect the cluster to match.
#  13.   put map2 into site/e.yaml
#  14.   put chart3 into c.yaml
#  15.   skip c.yaml
#  16. After a rest, run `manifestd deploy`, with 18ms between files; on a, the power fails after 17 more requests or disk writes, and it is down for 34.84s; on b, ServerError strikes a request after 0 good ones, 3 times; on a, the agent is killed after 6 more requests or disk writes, and it is down for 104ms; on b, helm is killed after 2 more requests.
#  17. On b: the agent is killed after 11 more requests or disk writes, and it is down for 165ms.
#  18.   put chart2 into site/e.yaml
#  19.   put map1 into vendor/u.yaml
#  20. Deploy with cp, 5.472s between files, shuffled.
#  21. Mend all, and expect the cluster to match.
#  22. On b: the power fails after 9 more requests or disk writes, and it is down for 129ms.
#  23.   cut b.yaml to zero bytes
#  24. Deploy with cp, shuffled.
#  25.   give site/e.yaml a Deployment that never runs
#  26.   put chart1 into b.yaml
#  27. Deploy with cp, 23ms between files, 19.075s between servers, shuffled.
# NeverMatches: map4 has the stamps (Some(14), None) and should have (14, Some(17))
seed: 23059
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- heal
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
- edit:
    spoil:
      file: vendor/v.yaml
      with: unhealthy
- edit:
    put:
      thing: chart2
      into: c.yaml
- edit:
    drop: chart0
- edit:
    put:
      thing: map4
      into: b.yaml
- edit:
    patch:
      target: map4
      from: c.yaml
      by-label: false
- rest
- run:
    server: 1
    command:
      rollback: b.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 1s 427ms
    between-servers: 0s
    order: 940
    leaves-out: null
- heal
- heal
- edit:
    put:
      thing: map2
      into: site/e.yaml
- edit:
    put:
      thing: chart3
      into: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: skipped
- deploy-by-command:
    gap: 18ms
    killed-after: null
    faults:
    - - 0
      - kill:
          after: 17
          death:
            power-cut: true
            down: 34s 840ms
    - - 1
      - requests:
          mishap: server-error
          after: 0
          times: 3
    - - 0
      - kill:
          after: 6
          death:
            power-cut: false
            down: 104ms
    - - 1
      - kill-helm:
          after: 2
- fault:
    server: 1
    fault:
      kill:
        after: 11
        death:
          power-cut: false
          down: 165ms
- edit:
    put:
      thing: chart2
      into: site/e.yaml
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 5s 472ms
    between-servers: 0s
    order: 839
    leaves-out: null
- heal
- fault:
    server: 1
    fault:
      kill:
        after: 9
        death:
          power-cut: true
          down: 129ms
- edit:
    spoil:
      file: b.yaml
      with: zero-bytes
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 484
    leaves-out: null
- edit:
    spoil:
      file: site/e.yaml
      with: unhealthy
- edit:
    put:
      thing: chart1
      into: b.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 23ms
    between-servers: 19s 75ms
    order: 784
    leaves-out: null
