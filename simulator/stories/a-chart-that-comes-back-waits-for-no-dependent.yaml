# Servers: 1, with --on-file-removal keep
#   1.   put crd into c.yaml
#   2.   put chart1 into vendor/v.yaml
#   3.   rename c.yaml to site/d.yaml
#   4.   shadow the vendor's v.yaml
#   5.   give site/d.yaml a Deployment that never runs
#   6.   make site/d.yaml depend on v.yaml
#   7.   give chart1 on-failure: rollback
#   8. Deploy with rsync.
#   9. On a, run `manifestd wait`.
#  10.   give v.yaml an object that the server refuses
#  11.   put chart3 into v.yaml
#  12.   mend site/d.yaml
#  13. Deploy with rsync.
#  14. Let all come to rest.
# NeverMatches: chart3 has the stamps (Some(26), None) and should have (26, None)
seed: 131630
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
      thing: chart1
      into: vendor/v.yaml
- edit:
    rename:
      from: c.yaml
      to: site/d.yaml
- edit:
    shadow: v.yaml
- edit:
    spoil:
      file: site/d.yaml
      with: unhealthy
- edit:
    depend:
      file: site/d.yaml
      on: v.yaml
- edit:
    guard: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 1
    command: wait
- edit:
    spoil:
      file: v.yaml
      with: refused
- edit:
    put:
      thing: chart3
      into: v.yaml
- edit:
    mend: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
