# Servers: 3, with --on-file-removal prune, no helm on a
#   1.   put crd into site/e.yaml
#   2.   put chart1 into c.yaml
#   3.   put map2 into chart1
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6.   rename c.yaml to site/d.yaml
#   7. Deploy with rsync, 21ms between files, shuffled.
#   8.   remove site/e.yaml
#   9.   skip site/d.yaml
#  10. Deploy with rsync.
#  11.   rename site/d.yaml to site/e.yaml
#  12. Deploy with rsync, 23ms between files, shuffled.
#  13.   remove site/e.yaml
#  14. Deploy with cp, 26ms between files, 15.437s between servers, shuffled.
# NeverMatches: Addon kube-system/e is not Ready: there is no file site/e.yaml; 1 object left; CustomResourceDefinition widgets.sim.test: being deleted, once customresourcecleanup.apiextensions.k8s.io lets go
seed: 132141
servers: 3
prunes-removed-files: true
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: crd
      into: site/e.yaml
- edit:
    put:
      thing: chart1
      into: c.yaml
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
- edit:
    rename:
      from: c.yaml
      to: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 21ms
    between-servers: 0s
    order: 568
    leaves-out: null
- edit:
    remove: site/e.yaml
- edit:
    spoil:
      file: site/d.yaml
      with: skipped
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    rename:
      from: site/d.yaml
      to: site/e.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 23ms
    between-servers: 0s
    order: 833
    leaves-out: null
- edit:
    remove: site/e.yaml
- deploy:
    in-place: true
    wipe-first: false
    gap: 26ms
    between-servers: 15s 437ms
    order: 195
    leaves-out: null
