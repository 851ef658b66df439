# Servers: 1, with --on-file-removal prune
#   1.   put map0 into vendor/v.yaml
#   2.   patch map0 from site/d.yaml, by name
#   3. Deploy with rsync.
#   4. Let 19.394s pass.
#   5.   cut site/d.yaml to zero bytes
#   6. On a: LostRequest strikes a request after 0 good ones, 2 times.
#   7.   cut vendor/v.yaml to zero bytes
#   8. On a: the chart repository is down for 4.12s.
#   9.   put map0 into c.yaml
#  10. Deploy with rsync, 20ms between files.
#  11. On a: the agent restarts with an empty state directory.
# Unpatched: map0 is written without its Patch
seed: 81707
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: vendor/v.yaml
- edit:
    patch:
      target: map0
      from: site/d.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 19s 394ms
- edit:
    spoil:
      file: site/d.yaml
      with: zero-bytes
- fault:
    server: 0
    fault:
      requests:
        mishap: lost-request
        after: 0
        times: 2
- edit:
    spoil:
      file: vendor/v.yaml
      with: zero-bytes
- fault:
    server: 0
    fault:
      repository-outage: 4s 120ms
- edit:
    put:
      thing: map0
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 20ms
    between-servers: 1s 621ms
    order: 0
    leaves-out: null
- fault:
    server: 0
    fault: lose-state
