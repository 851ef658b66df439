# Servers: 3, with --on-file-removal keep
#   1.   put chart1 into site/d.yaml
#   2.   put map4 into local.yaml
#   3. Mend all, and expect the cluster to match.
#   4.   put map4 into chart1
#   5.   break a template of chart1
#   6. Deploy with rsync, 17.524s between servers, shuffled.
# DeletedHeld: map4 is deleted, though chart1, which fails, may want it
seed: 30545
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: local.yaml
- heal
- edit:
    put:
      thing: map4
      into: chart1
- edit:
    spoil-chart:
      chart: 1
      with: template
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 17s 524ms
    order: 900
    leaves-out: null
