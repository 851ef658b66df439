# Servers: 2, with --on-file-removal keep
#   1.   put map4 into a.yaml
#   2.   put chart0 into site/d.yaml
#   3.   put map5 into chart0
#   4. Deploy with rsync.
#   5. On a, run `manifestd suspend --all`.
#   6.   patch map5 from a.yaml, by name
#   7. Deploy with rsync.
#   8.   ignore a.yaml
#   9. Deploy with rsync, after a rest and not to b.
#  10. On a, run `manifestd resume --all`.
#  11.   mend chart0
#  12. Deploy with rsync, 12.749s between servers.
# Unpatched: map5 is written without its Patch
seed: 22530
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: a.yaml
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- edit:
    put:
      thing: map5
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- run:
    server: 0
    command: suspend-all
- edit:
    patch:
      target: map5
      from: a.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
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
    leaves-out: 1
- run:
    server: 2
    command: resume-all
- edit:
    mend-chart: 0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 12s 749ms
    order: 0
    leaves-out: null
