# Servers: 3, with --on-file-removal keep, no helm on a
#   1.   put map3 into c.yaml
#   2.   put chart2 into a.yaml
#   3. Deploy with rsync.
#   4. Let 21.961s pass.
#   5.   put map3 into chart2
#   6. Deploy with rsync, 18ms between files, 1.473s between servers.
#   7. On a: helm is killed after 11 more requests.
#   8.   drop map3
#   9. Deploy with rsync, 12.339s between servers.
# NeverMatches: ConfigMap default/map3 is left over
seed: 70156
servers: 3
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: map3
      into: c.yaml
- edit:
    put:
      thing: chart2
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 21s 961ms
- edit:
    put:
      thing: map3
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 18ms
    between-servers: 1s 473ms
    order: 0
    leaves-out: null
- fault:
    server: 0
    fault:
      kill-helm:
        after: 11
- edit:
    drop: map3
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 12s 339ms
    order: 0
    leaves-out: null
