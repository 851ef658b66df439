# Servers: 1, with --on-file-removal prune
#   1.   put crd into vendor/v.yaml
#   2. Deploy with rsync.
#   3. Let 1.841s pass.
#   4.   put widget1 into vendor/v.yaml
#   5. Deploy with rsync.
#   6. Let all come to rest.
#   7. On a, run `manifestd rollback v.yaml`.
#   8.   remove vendor/v.yaml
# NeverMatches: CustomResourceDefinition widgets.sim.test is left over
seed: 21026
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: vendor/v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 1s 841ms
- edit:
    put:
      thing: widget1
      into: vendor/v.yaml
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
- edit:
    remove: vendor/v.yaml
