# Servers: 3, with --on-file-removal keep
#   1.   put crd into vendor/u.yaml
#   2.   put map3 into vendor/v.yaml
#   3. On a, run `manifestd run --once`.
#   4.   patch map2 from a.yaml, by label
#   5. Deploy with rsync, 1.095s between servers.
#   6.   patch map3 from a.yaml, by label
#   7. Deploy with cp, shuffled.
#   8.   ignore a.yaml
#   9. Deploy with rsync, 1.995s between servers, shuffled.
#  10.   change crd
#  11. Let all come to rest.
#  12. Deploy with rsync, 2.3s between files, 1.757s between servers.
#  13. Let 8.474s pass.
#  14. On b, run `manifestd run --once`.
# Unpatched: map3 is written without its Patch
seed: 205495
servers: 3
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: vendor/u.yaml
- edit:
    put:
      thing: map3
      into: vendor/v.yaml
- run:
    server: 0
    command: once
- edit:
    patch:
      target: map2
      from: a.yaml
      by-label: true
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 95ms
    order: 0
    leaves-out: null
- edit:
    patch:
      target: map3
      from: a.yaml
      by-label: true
- deploy:
    in-place: true
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 437
    leaves-out: null
- edit:
    spoil:
      file: a.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 995ms
    order: 734
    leaves-out: null
- edit:
    change: crd
- rest
- deploy:
    in-place: false
    wipe-first: false
    gap: 2s 300ms
    between-servers: 1s 757ms
    order: 0
    leaves-out: null
- pause: 8s 474ms
- run:
    server: 1
    command: once
