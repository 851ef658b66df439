# Servers: 2, with --on-file-removal prune
#   1.   put map0 into site/d.yaml
#   2.   patch map0 from a.yaml, by label
#   3. Deploy with rsync, after a rest and not to a.
#   4. Let all come to rest.
#   5.   ignore a.yaml
#   6. Deploy with rsync.
#   7. After a rest, a is left without the mount of its manifests, for a while.
# Unpatched: map0 is written without its Patch
seed: 22510
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: site/d.yaml
- edit:
    patch:
      target: map0
      from: a.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 2
- rest
- edit:
    spoil:
      file: a.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 2
    whole-directory: true
    reboot: false
