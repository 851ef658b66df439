# Servers: 3, with --on-file-removal prune
#   1.   put map2 into site/d.yaml
#   2.   put map5 into vendor/v.yaml
#   3. Mend all, and expect the cluster to match.
#   4. On a: the agent is killed after 9 more requests or disk writes, and it is down for 150ms.
#   5.   ignore site/d.yaml
#   6.   put map5 into site/d.yaml
#   7. Deploy with rsync.
#   8.   put map5 into vendor/v.yaml
#   9.   put map0 into site/e.yaml
#  10. Deploy with rsync, 6.926s between files, 14.046s between servers, shuffled.
# DeletedWanted: map5 is deleted, though v.yaml has it
seed: 30370
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: site/d.yaml
- edit:
    put:
      thing: map5
      into: vendor/v.yaml
- heal
- fault:
    server: 0
    fault:
      kill:
        after: 9
        death:
          power-cut: false
          down: 150ms
- edit:
    spoil:
      file: site/d.yaml
      with: ignored
- edit:
    put:
      thing: map5
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map5
      into: vendor/v.yaml
- edit:
    put:
      thing: map0
      into: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 6s 926ms
    between-servers: 14s 46ms
    order: 552
    leaves-out: null
