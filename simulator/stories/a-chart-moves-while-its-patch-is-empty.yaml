# Servers: 2, with --on-file-removal keep
#   1.   put map3 into site/d.yaml
#   2.   put chart0 into local.yaml
#   3.   put map0 into chart0
#   4.   patch map0 from site/e.yaml, by name
#   5.   put chart1 into site/d.yaml
#   6. Mend all, and expect the cluster to match.
#   7.   cut site/e.yaml to zero bytes
#   8.   change chart1
#   9. Deploy with rsync.
#  10. After a rest, a reboots without the mount of site/, for a while.
#  11.   change chart1
#  12.   put chart0 into c.yaml
#  13. Deploy with cp, 17ms between files, 12.209s between servers, shuffled.
# Unpatched: map0 is written without its Patch
seed: 22950
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/d.yaml
- edit:
    put:
      thing: chart0
      into: local.yaml
- edit:
    put:
      thing: map0
      into: chart0
- edit:
    patch:
      target: map0
      from: site/e.yaml
      by-label: false
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- heal
- edit:
    spoil:
      file: site/e.yaml
      with: zero-bytes
- edit:
    change: chart1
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
- edit:
    change: chart1
- edit:
    put:
      thing: chart0
      into: c.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 17ms
    between-servers: 12s 209ms
    order: 43
    leaves-out: null
