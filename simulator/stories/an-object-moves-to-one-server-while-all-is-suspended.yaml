# Servers: 3, with --on-file-removal keep, no helm on a
#   1.   put crd into site/d.yaml
#   2.   put map1 into a.yaml
#   3.   put map0 into a.yaml
#   4.   put map2 into c.yaml
#   5.   put widget1 into site/e.yaml
#   6.   put map4 into site/d.yaml
#   7.   put widget1 into site/d.yaml
#   8. Deploy with rsync.
#   9. Let all come to rest.
#  10.   put widget0 into a.yaml
#  11.   give c.yaml a syntax error
#  12. Deploy with rsync, 1.853s between files, 1.079s between servers.
#  13. Let all come to rest.
#  14. On a, run `manifestd suspend --all`.
#  15.   put map2 into local.yaml
#  16. Deploy with rsync, 5.307s between files, 1.138s between servers.
#  17. After a rest, c is left without the mount of site/, for a while.
# DeletedWanted: map2 is deleted, though local.yaml declares it
seed: 80103
servers: 3
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit:
    put:
      thing: crd
      into: site/d.yaml
- edit:
    put:
      thing: map1
      into: a.yaml
- edit:
    put:
      thing: map0
      into: a.yaml
- edit:
    put:
      thing: map2
      into: c.yaml
- edit:
    put:
      thing: widget1
      into: site/e.yaml
- edit:
    put:
      thing: map4
      into: site/d.yaml
- edit:
    put:
      thing: widget1
      into: site/d.yaml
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
      thing: widget0
      into: a.yaml
- edit:
    spoil:
      file: c.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 1s 853ms
    between-servers: 1s 79ms
    order: 0
    leaves-out: null
- rest
- run:
    server: 0
    command: suspend-all
- edit:
    put:
      thing: map2
      into: local.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 5s 307ms
    between-servers: 1s 138ms
    order: 0
    leaves-out: null
- lose-mount:
    server: 2
    whole-directory: false
    reboot: false
