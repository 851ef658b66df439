# Servers: 1, with --on-file-removal prune
#   1.   put config1 into c.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4.   put config1 into vendor/site/w.yaml
#   5. Deploy with rsync.
#   6. Let 1.993s pass.
#   7. On a, run `manifestd prune c.yaml`.
# DeletedWanted: config1 is deleted, though site/w.yaml declares it
seed: 70616
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: config1
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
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
- pause: 1s 993ms
- run:
    server: 0
    command:
      prune: c.yaml
