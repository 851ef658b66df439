# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put chart0 into vendor/site/w.yaml
#   2. On b: the agent is killed after 40 more requests or disk writes, and it is down for 35.147s.
#   3. Deploy with rsync.
#   4.   put chart1 into vendor/site/w.yaml
#   5.   break a template of chart1
#   6.   drop chart0
#   7. Deploy with rsync, 15ms between files, 13.815s between servers.
#   8. Let 23.266s pass.
# DeletedOnTrial: chart0 is deleted, though the change of site/w.yaml that drops it is held or on trial
seed: 260
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart0
      into: vendor/site/w.yaml
- fault:
    server: 1
    fault:
      kill:
        after: 40
        death:
          power-cut: false
          down: 35s 147ms
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: chart1
      into: vendor/site/w.yaml
- edit:
    spoil-chart:
      chart: 1
      with: template
- edit:
    drop: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 13s 815ms
    order: 0
    leaves-out: null
- pause: 23s 266ms
