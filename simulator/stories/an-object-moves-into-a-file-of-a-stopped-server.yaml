# Servers: 3, with --on-file-removal keep
#   1.   put chart2 into local.yaml
#   2.   put map0 into chart2
#   3. Deploy with rsync.
#   4. After a rest, b is left without the mount of site/, for a while.
#   5. On c: the agent is stopped for 32.117s.
#   6.   put map0 into local.yaml
#   7. Deploy with rsync.
# DeletedWanted: map0 is deleted, though local.yaml declares it
seed: 75533
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart2
      into: local.yaml
- edit:
    put:
      thing: map0
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- lose-mount:
    server: 1
    whole-directory: false
    reboot: false
- fault:
    server: 2
    fault:
      stop:
        down: 32s 117ms
- edit:
    put:
      thing: map0
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
