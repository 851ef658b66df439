# Servers: 2, with --on-file-removal keep
#   1.   put map4 into site/e.yaml
#   2.   put map1 into b.yaml
#   3. Deploy with rsync.
#   4. On b: TooManyRequests strikes a request after 5 good ones, 6 times.
#   5. On b, run `manifestd suspend b.yaml`.
#   6. On b: the agent restarts with an empty state directory.
#   7.   put map3 into site/e.yaml
#   8.   patch map3 from b.yaml, by name
#   9. Deploy with rsync.
#  10. Let all come to rest.
#  11.   change map3
#  12. Deploy with cp, shuffled.
# Unpatched: map3 is written without its Patch
seed: 30292
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: site/e.yaml
- edit:
    put:
      thing: map1
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- fault:
    server: 1
    fault:
      requests:
        mishap: too-many-requests
        after: 5
        times: 6
- run:
    server: 1
    command:
      suspend: b.yaml
- fault:
    server: 1
    fault: lose-state
- edit:
    put:
      thing: map3
      into: site/e.yaml
- edit:
    patch:
      target: map3
      from: b.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    change: map3
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 343
    leaves-out: null
