# Servers: 2, with --on-file-removal prune
#   1.   put map5 into local.yaml
#   2. Mend all, and expect the cluster to match.
#   3.   put chart1 into site/e.yaml
#   4. On b: the network is down for 783ms.
#   5.   put map5 into chart1
#   6.   break a template of chart1
#   7. Deploy with rsync, 12.928s between servers.
#   8. Let 16.361s pass.
# DeletedHeld: map5 is deleted, though chart1, which fails, may want it
seed: 21926
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map5
      into: local.yaml
- heal
- edit:
    put:
      thing: chart1
      into: site/e.yaml
- fault:
    server: 1
    fault:
      outage:
        of-all: false
        lasting: 783ms
- edit:
    put:
      thing: map5
      into: chart1
- edit:
    spoil-chart:
      chart: 1
      with: template
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 12s 928ms
    order: 0
    leaves-out: null
- pause: 16s 361ms
