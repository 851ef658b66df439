# Servers: 1, with --on-file-removal keep
#   1.   put chart2 into site/e.yaml
#   2.   put map3 into b.yaml
#   3.   put map4 into chart2
#   4. Deploy with rsync.
#   5. Let 12.824s pass.
#   6.   patch map4 from site/d.yaml, by name
#   7.   patch map1 from c.yaml, by label
#   8.   put map4 into chart2
#   9.   put map5 into c.yaml
#  10. Deploy with rsync, 15ms between files.
#  11. Let all come to rest.
#  12.   put map4 into site/e.yaml
#  13. Deploy with cp, shuffled.
#  14. On a, run `manifestd wait`.
#  15. On a: TooManyRequests strikes a request after 0 good ones, 4 times.
#  16. On a: LostRequest strikes a request after 1 good ones, 2 times.
#  17. On a: Hang strikes a request after 4 good ones, 3 times.
#  18.   patch map5 from b.yaml, by name
#  19.   put map4 into chart2
#  20. Deploy with rsync.
#  21. Let 1.927s pass.
#  22.   put map4 into site/d.yaml
# NeverMatches: map4 has the stamps (Some(40), Some(13)) and should have (40, None)
seed: 20905
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: site/e.yaml
- edit:
    put:
      thing: map3
      into: b.yaml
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
- pause: 12s 824ms
- edit:
    patch:
      target: map4
      from: site/d.yaml
      by-label: false
- edit:
    patch:
      target: map1
      from: c.yaml
      by-label: true
- edit:
    put:
      thing: map4
      into: chart2
- edit:
    put:
      thing: map5
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 17s 939ms
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map4
      into: site/e.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 681
    leaves-out: null
- run:
    server: 0
    command: wait
- fault:
    server: 0
    fault:
      requests:
        mishap: too-many-requests
        after: 0
        times: 4
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-request
        after: 1
        times: 2
- fault:
    server: 0
    fault:
      requests:
        mishap: hang
        after: 4
        times: 3
- edit:
    patch:
      target: map5
      from: b.yaml
      by-label: false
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
- pause: 1s 927ms
- edit:
    put:
      thing: map4
      into: site/d.yaml
