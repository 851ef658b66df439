# Servers: 1, with --on-file-removal prune
#   1.   put map0 into vendor/site/w.yaml
#   2.   put config1 into b.yaml
#   3. Deploy with rsync.
#   4. Let 17.799s pass.
#   5.   give vendor/site/w.yaml a Deployment that never runs
#   6.   put config1 into vendor/site/w.yaml
#   7. Deploy with rsync.
#   8. Let all come to rest.
#   9. On a, run `manifestd rollback b.yaml`.
# FalseReady: w is Ready, but config1 has the stamp Some(5), not 17
seed: 104014
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: vendor/site/w.yaml
- edit:
    put:
      thing: config1
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 17s 799ms
- edit:
    spoil:
      file: vendor/site/w.yaml
      with: unhealthy
- edit:
    put:
      thing: config1
      into: vendor/site/w.yaml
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
      rollback: b.yaml
