# Servers: 2, with --on-file-removal keep
#   1.   put map3 into site/e.yaml
#   2.   patch map3 from a.yaml, by label
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   ignore a.yaml
#   6. On b: the agent restarts with an empty state directory.
#   7.   put map3 into b.yaml
#   8. Deploy with rsync, 3.655s between files, 1.496s between servers, shuffled.
# Unpatched: map3 is written without its Patch
seed: 72875
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/e.yaml
- edit:
    patch:
      target: map3
      from: a.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    spoil:
      file: a.yaml
      with: ignored
- fault:
    server: 1
    fault: lose-state
- edit:
    put:
      thing: map3
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 3s 655ms
    between-servers: 1s 496ms
    order: 940
    leaves-out: null
