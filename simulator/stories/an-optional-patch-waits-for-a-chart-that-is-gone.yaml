# Servers: 1, with --on-file-removal prune
#   1.   put chart1 into site/d.yaml
#   2.   put map4 into chart1
#   3. Deploy with rsync.
#   4. Let all come to rest.
#   5. On a: the agent restarts with an empty state directory.
#   6.   patch map4 from a.yaml, by label
#   7.   drop chart1
# NeverMatches: Addon kube-system/a is not Ready: Patch on-configmap-s4 (a.yaml:5): is not deployed in helmchart/default/chart1: no node has run helm for it yet; Patch on-configmap-s4 (a.yaml:5): is optional, and matches nothing: no file declares the HelmChart default/chart1
seed: 20048
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    put:
      thing: map4
      into: chart1
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- fault:
    server: 0
    fault: lose-state
- edit:
    patch:
      target: map4
      from: a.yaml
      by-label: true
- edit:
    drop: chart1
