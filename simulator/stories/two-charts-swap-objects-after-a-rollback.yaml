# Servers: 1, with --on-file-removal prune
#   1.   put chart0 into vendor/v.yaml
#   2.   put map2 into chart0
#   3.   put chart1 into site/d.yaml
#   4.   put map3 into chart1
#   5. Mend all, and expect the cluster to match.
#   6.   put chart1 into vendor/v.yaml
#   7.   put map2 into chart1
#   8. Deploy with rsync.
#   9. Let all come to rest.
#  10. On a, run `manifestd rollback v.yaml`.
#  11.   put map3 into chart0
# NeverMatches: map2 has the stamps (Some(18), None) and should have (42, None)
seed: 113901
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart0
      into: vendor/v.yaml
- edit:
    put:
      thing: map2
      into: chart0
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    put:
      thing: map3
      into: chart1
- heal
- edit:
    put:
      thing: chart1
      into: vendor/v.yaml
- edit:
    put:
      thing: map2
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- run:
    server: 0
    command:
      rollback: v.yaml
- edit:
    put:
      thing: map3
      into: chart0
