# 1.   put chart0 into vendor/v.yaml
# 2. Deploy with rsync.
# 3.   give vendor/v.yaml a Deployment that never runs
# 4.   drop chart0
# 5. Deploy with rsync, 16ms between files, 1.197s between servers.
# 6. Let all come to rest.
# DeletedOnTrial: chart0 is deleted, though the change of v.yaml that drops it is held or on trial
seed: 16
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: vendor/v.yaml
      with: unhealthy
- edit:
    drop: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 16ms
    between-servers: 1s 197ms
    order: 0
    leaves-out: null
- rest
