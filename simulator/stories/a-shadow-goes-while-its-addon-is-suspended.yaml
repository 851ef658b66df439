# Servers: 2, with --on-file-removal keep, no helm on a
#   1.   put map1 into vendor/site/w.yaml
#   2.   shadow the vendor's site/w.yaml
#   3. Deploy with rsync.
#   4. On b, run `manifestd suspend site/w.yaml`.
#   5.   remove site/w.yaml
# NeverMatches: map1 has the stamps (Some(5), None) and should have (7, None)
seed: 20109
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: map1
      into: vendor/site/w.yaml
- edit:
    shadow: site/w.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 1
    command:
      suspend: site/w.yaml
- edit:
    remove: site/w.yaml
