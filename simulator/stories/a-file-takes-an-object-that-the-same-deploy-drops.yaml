# Servers: 3, with --on-file-removal keep
#   1.   put map5 into b.yaml
#   2.   put map0 into a.yaml
#   3.   put map1 into c.yaml
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6. On c: TooManyRequests strikes a request after 1 good ones, 2 times.
#   7.   put map3 into site/d.yaml
#   8. Deploy with cp, 1.524s between servers, shuffled.
#   9. Let 1.478s pass.
#  10. On a: inotify loses 1 events.
#  11. Let all come to rest.
#  12.   change map3
#  13. Deploy with cp, 1.545s between servers, shuffled.
#  14. Let 1.268s pass.
#  15. On c: the power fails after 7 more requests or disk writes, and it is down for 28.432s.
#  16. On a: the agent is killed after 7 more requests or disk writes, and it is down for 151ms.
#  17. On a, run `manifestd run --once`.
#  18.   give a.yaml a syntax error
#  19.   put map1 into site/d.yaml
#  20.   give b.yaml a syntax error
#  21.   put map5 into site/d.yaml
#  22. Deploy with cp, 26ms between files, shuffled.
#  23. Let 16.596s pass.
#  24. On a, run `manifestd run --once`.
#  25. Let 1.574s pass.
#  26. On a, run `manifestd run --once`.
#  27. Mend all, and expect the cluster to match.
#  28. On b: the agent is killed after 42 more requests or disk writes, and it is down for 1.609s.
#  29. On a: ServerError strikes a request after 4 good ones, 1 times.
#  30.   put map0 into site/d.yaml
#  31.   put map1 into site/e.yaml
#  32.   give site/e.yaml a syntax error
#  33.   put map5 into c.yaml
#  34.   give c.yaml a Deployment that never runs
#  35. Deploy with cp, 25ms between files, 15.527s between servers, shuffled.
#  36. Let all come to rest.
#  37. On c, run `manifestd run --once`.
#  38.   give a.yaml a Deployment that never runs
#  39.   give site/d.yaml a syntax error
#  40. Deploy with rsync, 15ms between files, 1.033s between servers, shuffled.
#  41. Let 100ms pass.
#  42. On c, run `manifestd run --once`.
#  43. Let 68ms pass.
#  44. Mend all, and expect the cluster to match.
#  45. On c: the agent is killed after 7 more requests or disk writes, and it is down for 197ms.
#  46. On b: inotify loses 1 events.
#  47.   give c.yaml a syntax error
#  48.   give a.yaml a Deployment that never runs
#  49.   give site/e.yaml a syntax error
#  50. Deploy with cp, 30ms between files, 1.018s between servers, shuffled.
#  51. Let 10.706s pass.
#  52. On a, run `manifestd run --once`.
#  53. After a rest, a is left without the mount of site/, for a while.
#  54. On b, run `manifestd run --once`.
#  55.   give a.yaml a syntax error
#  56. Deploy with rsync, 1.432s between servers.
#  57. Let 1.498s pass.
#  58. On c: ServerError strikes a request after 6 good ones, 5 times.
#  59. On a: the agent is stopped for 164ms.
#  60. On b: the agent is killed after 29 more requests or disk writes, and it is down for 198ms.
#  61.   give site/d.yaml a Deployment that never runs
#  62. Deploy with cp, 21ms between files, shuffled.
#  63. Let 22.277s pass.
#  64. On a, run `manifestd run --once`.
#  65.   mend site/d.yaml
#  66. Deploy with rsync, 1.461s between servers, shuffled.
#  67. Let 11.128s pass.
#  68. On c: the chart repository is down for 42.156s.
#  69. Let all come to rest.
#  70. On b: LostAnswer strikes a request after 2 good ones, 1 times.
#  71. On a: the agent is stopped for 167ms.
#  72. On b, run `manifestd run --once`.
#  73.   mend a.yaml
#  74.   give c.yaml a Deployment that never runs
#  75. Deploy with cp, 23ms between files, 1.404s between servers, shuffled.
#  76. Let 10.159s pass.
#  77. On a: ServerError strikes a request after 7 good ones, 3 times.
#  78. On a, run `manifestd run --once`.
#  79. On b, run `manifestd run --once`.
#  80. On c: LostAnswer strikes a request after 2 good ones, 4 times.
#  81.   put map1 into c.yaml
#  82.   give a.yaml a syntax error
#  83. Deploy with rsync.
#  84. Let 11.671s pass.
#  85. On a: the power fails after 1 more requests or disk writes, and it is down for 2.545s.
#  86. On a, run `manifestd run --once`.
#  87. After a rest, b reboots without the mount of site/, for a while.
#  88. On c: the agent is killed after 14 more requests or disk writes, and it is down for 1.796s.
#  89. On c, run `manifestd run --once`.
#  90.   mend c.yaml
#  91.   drop map1
#  92.   mend site/e.yaml
#  93. Deploy with cp, 1.106s between servers, shuffled.
# NeverMatches: ConfigMap default/map1 is left over
seed: 75302
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: b.yaml
- edit:
    put:
      thing: map0
      into: a.yaml
- edit:
    put:
      thing: map1
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- fault:
    server: 2
    fault:
      requests:
        mishap: too-many-requests
        after: 1
        times: 2
- edit:
    put:
      thing: map3
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 1s 524ms
    order: 7
    leaves-out: null
- pause: 1s 478ms
- fault:
    server: 0
    fault:
      lose-events: 1
- rest
- edit:
    change: map3
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 1s 545ms
    order: 244
    leaves-out: null
- pause: 1s 268ms
- fault:
    server: 2
    fault:
      kill:
        after: 7
        death:
          power-cut: true
          down: 28s 432ms
- fault:
    server: 0
    fault:
      kill:
        after: 7
        death:
          power-cut: false
          down: 151ms
- run:
    server: 0
    command: once
- edit:
    spoil:
      file: a.yaml
      with: syntax
- edit:
    put:
      thing: map1
      into: site/d.yaml
- edit:
    spoil:
      file: b.yaml
      with: syntax
- edit:
    put:
      thing: map5
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 26ms
    between-servers: 0s
    order: 684
    leaves-out: null
- pause: 16s 596ms
- run:
    server: 0
    command: once
- pause: 1s 574ms
- run:
    server: 0
    command: once
- heal
- fault:
    server: 1
    fault:
      kill:
        after: 42
        death:
          power-cut: false
          down: 1s 609ms
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 4
        times: 1
- edit:
    put:
      thing: map0
      into: site/d.yaml
- edit:
    put:
      thing: map1
      into: site/e.yaml
- edit:
    spoil:
      file: site/e.yaml
      with: syntax
- edit:
    put:
      thing: map5
      into: c.yaml
- edit:
    spoil:
      file: c.yaml
      with: unhealthy
- deploy:
    in-place: true
    wipe-first: false
    gap: 25ms
    between-servers: 15s 527ms
    order: 453
    leaves-out: null
- rest
- run:
    server: 2
    command: once
- edit:
    spoil:
      file: a.yaml
      with: unhealthy
- edit:
    spoil:
      file: site/d.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 1s 33ms
    order: 524
    leaves-out: null
- pause: 100ms
- run:
    server: 2
    command: once
- pause: 68ms
- heal
- fault:
    server: 2
    fault:
      kill:
        after: 7
        death:
          power-cut: false
          down: 197ms
- fault:
    server: 1
    fault:
      lose-events: 1
- edit:
    spoil:
      file: c.yaml
      with: syntax
- edit:
    spoil:
      file: a.yaml
      with: unhealthy
- edit:
    spoil:
      file: site/e.yaml
      with: syntax
- deploy:
    in-place: true
    wipe-first: false
    gap: 30ms
    between-servers: 1s 18ms
    order: 486
    leaves-out: null
- pause: 10s 706ms
- run:
    server: 0
    command: once
- lose-mount:
    server: 0
    whole-directory: false
    reboot: false
- run:
    server: 1
    command: once
- edit:
    spoil:
      file: a.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 432ms
    order: 0
    leaves-out: null
- pause: 1s 498ms
- fault:
    server: 2
    fault:
      requests:
        mishap: server-error
        after: 6
        times: 5
- fault:
    server: 0
    fault:
      stop:
        down: 164ms
- fault:
    server: 1
    fault:
      kill:
        after: 29
        death:
          power-cut: false
          down: 198ms
- edit:
    spoil:
      file: site/d.yaml
      with: unhealthy
- deploy:
    in-place: true
    wipe-first: false
    gap: 21ms
    between-servers: 0s
    order: 349
    leaves-out: null
- pause: 22s 277ms
- run:
    server: 0
    command: once
- edit:
    mend: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 461ms
    order: 612
    leaves-out: null
- pause: 11s 128ms
- fault:
    server: 2
    fault:
      repository-outage: 42s 156ms
- rest
- fault:
    server: 1
    fault:
      requests:
        mishap: lost-answer
        after: 2
        times: 1
- fault:
    server: 0
    fault:
      stop:
        down: 167ms
- run:
    server: 1
    command: once
- edit:
    mend: a.yaml
- edit:
    spoil:
      file: c.yaml
      with: unhealthy
- deploy:
    in-place: true
    wipe-first: false
    gap: 23ms
    between-servers: 1s 404ms
    order: 656
    leaves-out: null
- pause: 10s 159ms
- fault:
    server: 0
    fault:
      requests:
        mishap: server-error
        after: 7
        times: 3
- run:
    server: 0
    command: once
- run:
    server: 1
    command: once
- fault:
    server: 2
    fault:
      requests:
        mishap: lost-answer
        after: 2
        times: 4
- edit:
    put:
      thing: map1
      into: c.yaml
- edit:
    spoil:
      file: a.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 11s 671ms
- fault:
    server: 0
    fault:
      kill:
        after: 1
        death:
          power-cut: true
          down: 2s 545ms
- run:
    server: 0
    command: once
- lose-mount:
    server: 1
    whole-directory: false
    reboot: true
- fault:
    server: 2
    fault:
      kill:
        after: 14
        death:
          power-cut: false
          down: 1s 796ms
- run:
    server: 2
    command: once
- edit:
    mend: c.yaml
- edit:
    drop: map1
- edit:
    mend: site/e.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 1s 106ms
    order: 477
    leaves-out: null
