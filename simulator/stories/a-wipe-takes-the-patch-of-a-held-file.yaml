# Servers: 1, with --on-file-removal prune
#   1.   put widget1 into site/d.yaml
#   2.   put widget0 into site/e.yaml
#   3. On a, run `manifestd run --once`.
#   4. Mend all, and expect the cluster to match.
#   5.   patch widget1 from site/e.yaml, by label
#   6.   patch widget0 from a.yaml, by label
#   7. After a rest, run `manifestd deploy`, with 0ns between files; on a, helm is killed after 17 more requests; on a, the disk is full for 22.037s.
#   8. Mend all, and expect the cluster to match.
#   9.   patch widget0 from c.yaml, by label
#  10.   give c.yaml a syntax error
#  11.   put widget1 into vendor/site/w.yaml
#  12. After a rest, run `manifestd deploy`, with 25ms between files; on a, the API server is down for 24.496s.
#  13. On a, run `manifestd run --once`.
#  14. On a, run `manifestd run --once`.
#  15. Deploy with cp, after a wipe, shuffled.
# Unpatched: widget1 is written without its Patch
seed: 82304
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: widget1
      into: site/d.yaml
- edit:
    put:
      thing: widget0
      into: site/e.yaml
- run:
    server: 0
    command: once
- heal
- edit:
    patch:
      target: widget1
      from: site/e.yaml
      by-label: true
- edit:
    patch:
      target: widget0
      from: a.yaml
      by-label: true
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults:
    - - 0
      - kill-helm:
          after: 17
    - - 0
      - full-disk: 22s 37ms
- heal
- edit:
    patch:
      target: widget0
      from: c.yaml
      by-label: true
- edit:
    spoil:
      file: c.yaml
      with: syntax
- edit:
    put:
      thing: widget1
      into: vendor/site/w.yaml
- deploy-by-command:
    gap: 25ms
    killed-after: null
    faults:
    - - 0
      - outage:
          of-all: true
          lasting: 24s 496ms
- run:
    server: 0
    command: once
- run:
    server: 0
    command: once
- deploy:
    in-place: true
    wipe-first: true
    gap: 0s
    between-servers: 0s
    order: 554
    leaves-out: null
