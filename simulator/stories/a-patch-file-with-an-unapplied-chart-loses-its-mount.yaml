# Servers: 1, with --on-file-removal prune
#   1.   put chart3 into vendor/site/w.yaml
#   2.   put map2 into chart3
#   3.   put map3 into c.yaml
#   4.   patch map2 from a.yaml, by name
#   5.   put widget0 into site/d.yaml
#   6.   put chart3 into site/e.yaml
#   7. Mend all, and expect the cluster to match.
#   8.   put widget1 into vendor/v.yaml
#   9.   cut a.yaml to zero bytes
#  10.   patch map3 from site/e.yaml, by label
#  11. After a rest, run `manifestd deploy`, with 25ms between files; on a, the agent is stopped for 132ms; on a, all watches expire; on a, the disk is full for 1.451s; on a, the chart repository is down for 51.513s.
#  12. On a: the agent restarts with an empty state directory.
#  13. Let 1.947s pass.
#  14.   put widget1 into chart3
#  15. Deploy with rsync.
#  16. After a rest, a reboots without the mount of site/, for a while.
# DeletedWanted: widget1 is deleted, though chart3 renders it
seed: 20856
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: vendor/site/w.yaml
- edit:
    put:
      thing: map2
      into: chart3
- edit:
    put:
      thing: map3
      into: c.yaml
- edit:
    patch:
      target: map2
      from: a.yaml
      by-label: false
- edit:
    put:
      thing: widget0
      into: site/d.yaml
- edit:
    put:
      thing: chart3
      into: site/e.yaml
- heal
- edit:
    put:
      thing: widget1
      into: vendor/v.yaml
- edit:
    spoil:
      file: a.yaml
      with: zero-bytes
- edit:
    patch:
      target: map3
      from: site/e.yaml
      by-label: true
- deploy-by-command:
    gap: 25ms
    killed-after: null
    faults:
    - - 0
      - stop:
          down: 132ms
    - - 0
      - expire-watches
    - - 0
      - full-disk: 1s 451ms
    - - 0
      - repository-outage: 51s 513ms
- fault:
    server: 0
    fault: lose-state
- pause: 1s 947ms
- edit:
    put:
      thing: widget1
      into: chart3
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 0
    whole-directory: false
    reboot: true
