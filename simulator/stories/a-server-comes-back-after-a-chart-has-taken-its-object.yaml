# Servers: 3, with --on-file-removal prune
#   1.   put map2 into local.yaml
#   2.   put chart2 into a.yaml
#   3.   patch map2 from site/e.yaml, by name
#   4. Deploy with rsync.
#   5. Deploy with rsync, after a rest and not to a.
#   6. On c: the network is down for 22.296s.
#   7.   put map2 into chart2
#   8. Deploy with rsync, 18.083s between servers.
# NeverMatches: map2 has the stamps (Some(13), Some(10)) and should have (13, None)
seed: 21411
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: local.yaml
- edit:
    put:
      thing: chart2
      into: a.yaml
- edit:
    patch:
      target: map2
      from: site/e.yaml
      by-label: false
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: 0
- fault:
    server: 2
    fault:
      outage:
        of-all: false
        lasting: 22s 296ms
- edit:
    put:
      thing: map2
      into: chart2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 18s 83ms
    order: 0
    leaves-out: null
