# Servers: 1, with --on-file-removal keep
#   1.   put map3 into site/e.yaml
#   2.   put chart1 into c.yaml
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5.   put map3 into chart1
#   6. Deploy with rsync.
#   7.   give site/e.yaml a syntax error
#   8.   patch map3 from site/e.yaml, by label
#   9.   put map3 into a.yaml
#  10. Deploy with rsync, 26ms between files, shuffled.
#  11. On a, run `manifestd rollback c.yaml`.
#  12. After a rest, a reboots without the mount of site/, for a while.
# RollbackUndone: chart1 is back in the form that was rolled back
seed: 72567
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: site/e.yaml
- edit:
    put:
      thing: chart1
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    put:
      thing: map3
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: site/e.yaml
      with: syntax
- edit:
    patch:
      target: map3
      from: site/e.yaml
      by-label: true
- edit:
    put:
      thing: map3
      into: a.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 26ms
    between-servers: 0s
    order: 492
    leaves-out: null
- run:
    server: 0
    command:
      rollback: c.yaml
- lose-mount:
    server: 0
    whole-directory: false
    reboot: true
