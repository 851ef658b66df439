# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put crd into b.yaml
#   2.   put map5 into site/d.yaml
#   3.   put widget0 into a.yaml
#   4.   put map5 into vendor/v.yaml
#   5.   put widget0 into vendor/u.yaml
#   6.   put map1 into c.yaml
#   7.   put widget1 into local.yaml
#   8.   put map1 into vendor/u.yaml
#   9.   put map0 into local.yaml
#  10. Deploy with rsync.
#  11. Let all come to rest.
#  12.   cut vendor/v.yaml to zero bytes
#  13. Deploy with rsync, 30ms between files, 11.725s between servers, shuffled.
#  14. Let 1.896s pass.
#  15. On b: all watches expire.
#  16. Let all come to rest.
#  17. On a: the API server is down for 737ms.
#  18.   put map1 into vendor/site/w.yaml
#  19.   mend vendor/v.yaml
#  20.   make c.yaml depend on v.yaml
#  21.   put map4 into b.yaml
#  22. Deploy with cp, 2.44s between files, shuffled.
#  23. On b: the agent is killed after 8 more requests or disk writes, and it is down for 131ms.
#  24. On a: the API server is down for 847ms.
#  25. On a: the agent is killed after 4 more requests or disk writes, and it is down for 146ms.
#  26.   skip a.yaml
#  27. Deploy with rsync, 1.383s between servers.
#  28. Mend all, and expect the cluster to match.
#  29. On b: Hang strikes a request after 3 good ones, 6 times.
#  30. On a, run `manifestd resume --all`.
#  31.   drop crd
#  32. Deploy with rsync.
#  33. Let 10.871s pass.
#  34. On a, run `manifestd suspend local.yaml`.
#  35. On a, run `manifestd resume u.yaml`.
#  36.   make b.yaml depend on c.yaml
#  37.   put map0 into site/d.yaml
#  38. Deploy with cp, 1.698s between servers, shuffled.
#  39. On a, run `manifestd resume --all`.
#  40. On a: Hang strikes a request after 2 good ones, 1 times.
#  41. On b, run `manifestd run --once`.
#  42.   skip c.yaml
#  43.   put map5 into b.yaml
#  44.   cut b.yaml to zero bytes
#  45.   change widget1
#  46.   drop map0
#  47. Deploy with cp, 28ms between files, 14.642s between servers, shuffled.
#  48. Mend all, and expect the cluster to match.
#  49. Mend all, and expect the cluster to match.
#  50.   drop crd
#  51.   drop widget0
#  52.   put map1 into vendor/u.yaml
#  53.   drop map5
#  54. Deploy with rsync, 1.569s between files, 13.847s between servers, shuffled.
#  55. Let 100ms pass.
#  56. On a: LostAnswer strikes a request after 0 good ones, 1 times.
#  57. On a, run `manifestd suspend c.yaml`.
#  58. Let all come to rest.
#  59. On a: the power fails after 8 more requests or disk writes, and it is down for 121ms.
#  60. On a: LostAnswer strikes a request after 7 good ones, 3 times.
#  61. On a: Hang strikes a request after 3 good ones, 2 times.
#  62.   drop map4
#  63.   put widget0 into local.yaml
#  64.   put map1 into site/d.yaml
#  65.   put widget1 into b.yaml
#  66. Deploy with rsync, 1.428s between servers.
#  67. Let all come to rest.
#  68.   drop widget1
# NeverMatches: Widget default/widget1 is left over
seed: 124253
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: crd
      into: b.yaml
- edit:
    put:
      thing: map5
      into: site/d.yaml
- edit:
    put:
      thing: widget0
      into: a.yaml
- edit:
    put:
      thing: map5
      into: vendor/v.yaml
- edit:
    put:
      thing: widget0
      into: vendor/u.yaml
- edit:
    put:
      thing: map1
      into: c.yaml
- edit:
    put:
      thing: widget1
      into: local.yaml
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- edit:
    put:
      thing: map0
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    spoil:
      file: vendor/v.yaml
      with: zero-bytes
- deploy:
    in-place: false
    wipe-first: false
    gap: 30ms
    between-servers: 11s 725ms
    order: 172
    leaves-out: null
- pause: 1s 896ms
- fault:
    server: 1
    fault: expire-watches
- rest
- fault:
    server: 0
    fault:
      outage:
        of-all: true
        lasting: 737ms
- edit:
    put:
      thing: map1
      into: vendor/site/w.yaml
- edit:
    mend: vendor/v.yaml
- edit:
    depend:
      file: c.yaml
      on: v.yaml
- edit:
    put:
      thing: map4
      into: b.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 2s 440ms
    between-servers: 0s
    order: 419
    leaves-out: null
- fault:
    server: 1
    fault:
      kill:
        after: 8
        death:
          power-cut: false
          down: 131ms
- fault:
    server: 0
    fault:
      outage:
        of-all: true
        lasting: 847ms
- fault:
    server: 0
    fault:
      kill:
        after: 4
        death:
          power-cut: false
          down: 146ms
- edit:
    spoil:
      file: a.yaml
      with: skipped
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 383ms
    order: 0
    leaves-out: null
- heal
- fault:
    server: 1
    fault:
      requests:
        mishap: hang
        after: 3
        times: 6
- run:
    server: 0
    command: resume-all
- edit:
    drop: crd
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 10s 871ms
- run:
    server: 0
    command:
      suspend: local.yaml
- run:
    server: 0
    command:
      resume: u.yaml
- edit:
    depend:
      file: b.yaml
      on: c.yaml
- edit:
    put:
      thing: map0
      into: site/d.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 1s 698ms
    order: 266
    leaves-out: null
- run:
    server: 0
    command: resume-all
- fault:
    server: 0
    fault:
      requests:
        mishap: hang
        after: 2
        times: 1
- run:
    server: 1
    command: once
- edit:
    spoil:
      file: c.yaml
      with: skipped
- edit:
    put:
      thing: map5
      into: b.yaml
- edit:
    spoil:
      file: b.yaml
      with: zero-bytes
- edit:
    change: widget1
- edit:
    drop: map0
- deploy:
    in-place: true
    wipe-first: false
    gap: 28ms
    between-servers: 14s 642ms
    order: 97
    leaves-out: null
- heal
- heal
- edit:
    drop: crd
- edit:
    drop: widget0
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- edit:
    drop: map5
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 569ms
    between-servers: 13s 847ms
    order: 968
    leaves-out: null
- pause: 100ms
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 0
        times: 1
- run:
    server: 0
    command:
      suspend: c.yaml
- rest
- fault:
    server: 0
    fault:
      kill:
        after: 8
        death:
          power-cut: true
          down: 121ms
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-answer
        after: 7
        times: 3
- fault:
    server: 0
    fault:
      requests:
        mishap: hang
        after: 3
        times: 2
- edit:
    drop: map4
- edit:
    put:
      thing: widget0
      into: local.yaml
- edit:
    put:
      thing: map1
      into: site/d.yaml
- edit:
    put:
      thing: widget1
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 428ms
    order: 0
    leaves-out: null
- rest
- edit:
    drop: widget1
