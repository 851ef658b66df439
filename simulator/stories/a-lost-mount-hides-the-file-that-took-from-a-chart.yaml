# Servers: 1, with --on-file-removal keep
#   1.   put chart0 into site/e.yaml
#   2.   put map3 into chart0
#   3. Mend all, and expect the cluster to match.
#   4.   cut site/e.yaml to zero bytes
#   5.   put map3 into c.yaml
#   6. Deploy with rsync.
#   7. After a rest, a reboots without the mount of its manifests, for a while.
# FalseReady: chart0 is Ready, but map3 has the stamp Some(13), not 7
seed: 122197
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: site/e.yaml
- edit:
    put:
      thing: map3
      into: chart0
- heal
- edit:
    spoil:
      file: site/e.yaml
      with: zero-bytes
- edit:
    put:
      thing: map3
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 0
    whole-directory: true
    reboot: true
