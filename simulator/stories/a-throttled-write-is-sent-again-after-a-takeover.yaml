# Servers: 2, with --on-file-removal prune
#   1.   put map1 into vendor/u.yaml
#   2.   put map3 into site/e.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5. On b: TooManyRequests strikes a request after 2 good ones, 6 times.
#   6.   shadow the vendor's u.yaml
#   7.   put map2 into vendor/v.yaml
#   8. Deploy with cp, 30ms between files, 1.345s between servers, shuffled.
# Superseded: map1 is written with the stamp 15 over Some(10), though that is not in force
seed: 120161
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- edit:
    put:
      thing: map3
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- fault:
    server: 1
    fault:
      requests:
        mishap: too-many-requests
        after: 2
        times: 6
- edit:
    shadow: u.yaml
- edit:
    put:
      thing: map2
      into: vendor/v.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 30ms
    between-servers: 1s 345ms
    order: 965
    leaves-out: null
