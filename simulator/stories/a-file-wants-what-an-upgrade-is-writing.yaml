# Servers: 1, with --on-file-removal keep
#   1.   put crd into b.yaml
#   2.   put map4 into site/d.yaml
#   3.   put widget0 into site/d.yaml
#   4.   put widget1 into site/d.yaml
#   5.   put chart1 into c.yaml
#   6.   put map0 into chart1
#   7.   put map3 into chart1
#   8. Deploy with rsync.
#   9. Let all come to rest.
#  10.   drop crd
#  11. Deploy with rsync, after a wipe, 2.858s between files, shuffled.
#  12. Let 79ms pass.
#  13. On a: LostAnswer strikes a request after 0 good ones, 3 times.
#  14. On a, run `manifestd wait`.
#  15. On a: helm is killed after 7 more requests.
#  16.   put map4 into c.yaml
#  17.   put map3 into chart1
#  18. Deploy with cp, 6.481s between files, shuffled.
#  19. Let 1.192s pass.
#  20. On a, run `manifestd reconcile site/e.yaml`.
#  21. Mend all, and expect the cluster to match.
#  22.   patch map0 from b.yaml, by name
#  23.   drop chart1
#  24.   drop widget1
#  25.   put chart0 into a.yaml
#  26.   patch widget0 from b.yaml, by name
#  27. After a rest, run `manifestd deploy`, with 14.583s between files, and kill it after 1; on a, the disk is full for 25.871s; on a, the agent is killed after 7 more requests or disk writes, and it is down for 122ms; on a, helm is killed after 11 more requests.
#  28.   put chart1 into site/e.yaml
#  29.   put map4 into chart1
#  30.   put chart0 into c.yaml
#  31. Deploy with cp, shuffled.
#  32. On a, run `manifestd reconcile chart0`.
#  33. Let all come to rest.
#  34. On a: the agent is killed after 15 more requests or disk writes, and it is down for 102ms.
#  35. On a: LostAnswer strikes a request after 6 good ones, 2 times.
#  36. On a, run `manifestd run --once`.
#  37.   put map1 into chart0
#  38.   cut c.yaml to zero bytes
#  39. Deploy with cp, shuffled.
#  40. Let 11.764s pass.
#  41. On a: the disk is full for 1.093s.
#  42. On a: LostAnswer strikes a request after 1 good ones, 4 times.
#  43. On a: ServerError strikes a request after 2 good ones, 5 times.
#  44. On a: ServerError strikes a request after 6 good ones, 4 times.
#  45. On a, run `manifestd reconcile chart1`.
#  46.   drop chart1
#  47. Deploy with cp, shuffled.
#  48. Let 82ms pass.
#  49. On a: ServerError strikes a request after 1 good ones, 4 times.
#  50. On a: the agent is killed after 3 more requests or disk writes, and it is down for 27.24s.
#  51. On a, run `manifestd run --once`.
#  52. On a: TooManyRequests strikes a request after 2 good ones, 5 times.
#  53. On a: LostAnswer strikes a request after 6 good ones, 1 times.
#  54. On a: the agent is killed after 61 more requests or disk writes, and it is down for 137ms.
#  55. On a, run `manifestd run --once`.
#  56.   patch map1 from site/d.yaml, by label
#  57.   drop map1
#  58. Deploy with rsync, after a wipe, 5.606s between files, shuffled.
#  59. On a: the disk is full for 29.081s.
#  60. On a: the clock is set -172800 s ahead.
#  61. On a, run `manifestd run --once`.
#  62. Let 12.815s pass.
#  63. On a, run `manifestd reconcile chart0`.
#  64.   patch widget0 from site/d.yaml, by name
#  65.   put map5 into a.yaml
#  66.   patch map5 from c.yaml, by label
#  67. Deploy with cp, 5.131s between files, shuffled.
#  68. Let all come to rest.
#  69. Mend all, and expect the cluster to match.
#  70.   patch map5 from site/d.yaml, by name
#  71.   put widget0 into c.yaml
#  72.   put chart1 into c.yaml
#  73.   put map1 into site/e.yaml
#  74.   put chart0 into site/e.yaml
#  75.   change crd
#  76. After a rest, run `manifestd deploy`, with 0ns between files; on a, the clock is set 0 s ahead.
#  77. On a, run `manifestd run --once`.
#  78.   put widget0 into site/e.yaml
#  79.   put map5 into chart0
#  80.   put map0 into chart0
#  81.   patch map0 from site/e.yaml, by label
#  82. Deploy with cp, after a wipe, 1.679s between files, shuffled.
#  83. Let 86ms pass.
#  84.   put map0 into b.yaml
#  85. Deploy with rsync, 2.648s between files.
# FalseReady: b is Ready, but map0 has the stamp Some(110), not 118
seed: 100324
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: b.yaml
- edit:
    put:
      thing: map4
      into: site/d.yaml
- edit:
    put:
      thing: widget0
      into: site/d.yaml
- edit:
    put:
      thing: widget1
      into: site/d.yaml
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    put:
      thing: map0
      into: chart1
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    drop: crd
- deploy:
    in-place: false
    wipe-first: true
    gap: 2s 858ms
    between-servers: 0s
    order: 582
    leaves-out: null
- pause: 79ms
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 0
        times: 3
- run:
    server: 0
    command: wait
- fault:
    server: 0
    fault:
      kill-helm:
        after: 7
- edit:
    put:
      thing: map4
      into: c.yaml
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: true
    wipe-first: false
    gap: 6s 481ms
    between-servers: 16s 729ms
    order: 666
    leaves-out: null
- pause: 1s 192ms
- run:
    server: 0
    command:
      reconcile: site/e.yaml
- heal
- edit:
    patch:
      target: map0
      from: b.yaml
      by-label: false
- edit:
    drop: chart1
- edit:
    drop: widget1
- edit:
    put:
      thing: chart0
      into: a.yaml
- edit:
    patch:
      target: widget0
      from: b.yaml
      by-label: false
- deploy-by-command:
    gap: 14s 583ms
    killed-after: 1
    faults:
    - - 0
      - full-disk: 25s 871ms
    - - 0
      - kill:
          after: 7
          death:
            power-cut: false
            down: 122ms
    - - 0
      - kill-helm:
          after: 11
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    put:
      thing: chart0
      into: c.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 733
    leaves-out: null
- run:
    server: 0
    command:
      reconcile: chart0
- rest
- fault:
    server: 0
    fault:
      kill:
        after: 15
        death:
          power-cut: false
          down: 102ms
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 6
        times: 2
- run:
    server: 0
    command: once
- edit:
    put:
      thing: map1
      into: chart0
- edit:
    spoil:
      file: c.yaml
      with: zero-bytes
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 341
    leaves-out: null
- pause: 11s 764ms
- fault:
    server: 0
    fault:
      full-disk: 1s 93ms
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 1
        times: 4
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 2
        times: 5
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 6
        times: 4
- run:
    server: 0
    command:
      reconcile: chart1
- edit:
    drop: chart1
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 70
    leaves-out: null
- pause: 82ms
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 1
        times: 4
- fault:
    server: 0
    fault:
      kill:
        after: 3
        death:
          power-cut: false
          down: 27s 240ms
- run:
    server: 0
    command: once
- fault:
    server: 0
    fault:
      requests:
        mishap: too-many-requests
        after: 2
        times: 5
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 6
        times: 1
- fault:
    server: 0
    fault:
      kill:
        after: 61
        death:
          power-cut: false
          down: 137ms
- run:
    server: 0
    command: once
- edit:
    patch:
      target: map1
      from: site/d.yaml
      by-label: true
- edit:
    drop: map1
- deploy:
    in-place: false
    wipe-first: true
    gap: 5s 606ms
    between-servers: 0s
    order: 740
    leaves-out: null
- fault:
    server: 0
    fault:
      full-disk: 29s 81ms
- fault:
    server: 0
    fault:
      clock:
        seconds-ahead: -172800
- run:
    server: 0
    command: once
- pause: 12s 815ms
- run:
    server: 0
    command:
      reconcile: chart0
- edit:
    patch:
      target: widget0
      from: site/d.yaml
      by-label: false
- edit:
    put:
      thing: map5
      into: a.yaml
- edit:
    patch:
      target: map5
      from: c.yaml
      by-label: true
- deploy:
    in-place: true
    wipe-first: false
    gap: 5s 131ms
    between-servers: 1s 166ms
    order: 374
    leaves-out: null
- rest
- heal
- edit:
    patch:
      target: map5
      from: site/d.yaml
      by-label: false
- edit:
    put:
      thing: widget0
      into: c.yaml
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    put:
      thing: map1
      into: site/e.yaml
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- edit:
    change: crd
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults:
    - - 0
      - clock:
          seconds-ahead: 0
- run:
    server: 0
    command: once
- edit:
    put:
      thing: widget0
      into: site/e.yaml
- edit:
    put:
      thing: map5
      into: chart0
- edit:
    put:
      thing: map0
      into: chart0
- edit:
    patch:
      target: map0
      from: site/e.yaml
      by-label: true
- deploy:
    in-place: true
    wipe-first: true
    gap: 1s 679ms
    between-servers: 1s 3ms
    order: 770
    leaves-out: null
- pause: 86ms
- edit:
    put:
      thing: map0
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 648ms
    between-servers: 1s 795ms
    order: 0
    leaves-out: null
