# Servers: 2, with --on-file-removal keep
#   1.   put chart1 into c.yaml
#   2.   put chart3 into site/d.yaml
#   3.   put map4 into vendor/site/w.yaml
#   4.   put map3 into vendor/u.yaml
#   5.   put map4 into chart1
#   6. Deploy with rsync.
#   7. Let all come to rest.
#   8. On b, run `manifestd resume --all`.
#   9.   drop map4
#  10.   remove vendor/u.yaml
#  11.   put map5 into vendor/site/w.yaml
#  12.   put chart0 into b.yaml
#  13. Deploy with cp, 20ms between files, shuffled.
#  14.   put map5 into chart3
#  15.   shadow the vendor's site/w.yaml
#  16.   give chart1 on-failure: rollback
# NeverMatches: map5 has the stamps (Some(35), None) and should have (38, None)
seed: 40204
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: c.yaml
- edit:
    put:
      thing: chart3
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: vendor/site/w.yaml
- edit:
    put:
      thing: map3
      into: vendor/u.yaml
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- run:
    server: 1
    command: resume-all
- edit:
    drop: map4
- edit:
    remove: vendor/u.yaml
- edit:
    put:
      thing: map5
      into: vendor/site/w.yaml
- edit:
    put:
      thing: chart0
      into: b.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 20ms
    between-servers: 0s
    order: 305
    leaves-out: null
- edit:
    put:
      thing: map5
      into: chart3
- edit:
    shadow: site/w.yaml
- edit:
    guard: chart1
