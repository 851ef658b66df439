# Servers: 3, with --on-file-removal prune, no helm on a
#   1. Deploy with rsync.
#   2. Let 11.673s pass.
#   3.   put map4 into vendor/v.yaml
#   4. Mend all, and expect the cluster to match.
#   5.   put widget0 into vendor/u.yaml
#   6.   give vendor/u.yaml an object that the server refuses
#   7.   drop map4
#   8. After a rest, run `manifestd deploy`, with 0ns between files.
#   9.   drop widget0
#  10. Deploy with rsync, 15ms between files, 18.116s between servers.
# DeletedOnTrial: map4 is deleted, though the change of v.yaml that drops it is held or on trial
seed: 40539
servers: 3
prunes-removed-files: true
first-runs-no-helm: true
steps:
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 11s 673ms
- edit:
    put:
      thing: map4
      into: vendor/v.yaml
- heal
- edit:
    put:
      thing: widget0
      into: vendor/u.yaml
- edit:
    spoil:
      file: vendor/u.yaml
      with: refused
- edit:
    drop: map4
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults: []
- edit:
    drop: widget0
- deploy:
    in-place: false
    wipe-first: false
    gap: 15ms
    between-servers: 18s 116ms
    order: 0
    leaves-out: null
