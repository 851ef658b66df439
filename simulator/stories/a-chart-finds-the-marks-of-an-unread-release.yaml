# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into vendor/v.yaml
#   2.   put map5 into chart1
#   3.   put map3 into a.yaml
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6.   give vendor/v.yaml a Deployment that never runs
#   7.   drop chart1
#   8.   put chart0 into site/d.yaml
#   9.   put map5 into chart0
#  10. Deploy with rsync.
#  11. Let all come to rest.
#  12. On a, run `manifestd rollback v.yaml`.
#  13. On a: the agent is stopped for 2.473s.
# FalseReady: chart1 is Ready, but map5 has the stamp Some(23), not 13
seed: 129656
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: vendor/v.yaml
- edit:
    put:
      thing: map5
      into: chart1
- edit:
    put:
      thing: map3
      into: a.yaml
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
      with: unhealthy
- edit:
    drop: chart1
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map5
      into: chart0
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
      rollback: v.yaml
- fault:
    server: 0
    fault:
      stop:
        down: 2s 473ms
