# Servers: 2, with --on-file-removal prune
#   1.   put map2 into b.yaml
#   2. Deploy with rsync.
#   3. Let all come to rest.
#   4. On a, run `manifestd suspend b.yaml`.
#   5.   patch map3 from b.yaml, by label
#   6. Deploy with rsync.
#   7.   put chart1 into b.yaml
#   8. Deploy with rsync, after a rest and not to b.
#   9. On b: the agent is stopped for 160ms.
#  10. On a, run `manifestd resume --all`.
#  11. Deploy with rsync, after a rest and not to a.
# DeletedWanted: chart1 is deleted, though b.yaml has it
seed: 10347
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: b.yaml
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
      suspend: b.yaml
- edit:
    patch:
      target: map3
      from: b.yaml
      by-label: true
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
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 1
- fault:
    server: 1
    fault:
      stop:
        down: 160ms
- run:
    server: 0
    command: resume-all
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
