# Servers: 2, with --on-file-removal keep
#   1.   put map2 into vendor/site/w.yaml
#   2.   put chart1 into vendor/v.yaml
#   3. Deploy with rsync.
#   4. Let 1.051s pass.
#   5.   give vendor/site/w.yaml a Deployment that never runs
#   6.   put map2 into chart1
#   7.   put chart0 into local.yaml
#   8. Deploy with rsync, 1.459s between files, 1.024s between servers.
#   9.   drop map2
#  10. Deploy with rsync.
#  11. Let all come to rest.
#  12.   drop chart1
# DeletedInDoubt: map2 is deleted, though chart1 had it, and is in doubt or fails
seed: 108834
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: vendor/site/w.yaml
- edit:
    put:
      thing: chart1
      into: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 1s 51ms
- edit:
    spoil:
      file: vendor/site/w.yaml
      with: unhealthy
- edit:
    put:
      thing: map2
      into: chart1
- edit:
    put:
      thing: chart0
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 459ms
    between-servers: 1s 24ms
    order: 0
    leaves-out: null
- edit:
    drop: map2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    drop: chart1
