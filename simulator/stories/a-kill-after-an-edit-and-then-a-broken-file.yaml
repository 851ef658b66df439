# Servers: 1, with --on-file-removal prune
#   1.   put map4 into b.yaml
#   2.   put map1 into vendor/v.yaml
#   3.   put map4 into vendor/u.yaml
#   4. Deploy with rsync.
#   5. Let all come to rest.
#   6. On a: the agent is killed after 6 more requests or disk writes, and it is down for 23.821s.
#   7.   put map1 into c.yaml
#   8.   put map0 into b.yaml
#   9. Deploy with rsync, 22ms between files.
#  10.   give vendor/u.yaml a syntax error
#  11. Deploy with rsync.
#  12. Let 20.309s pass.
#  13. Let all come to rest.
# Superseded: map4 is written with the stamp 10 over Some(20), though that is not in force
seed: 100166
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map4
      into: b.yaml
- edit:
    put:
      thing: map1
      into: vendor/v.yaml
- edit:
    put:
      thing: map4
      into: vendor/u.yaml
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
    fault:
      kill:
        after: 6
        death:
          power-cut: false
          down: 23s 821ms
- edit:
    put:
      thing: map1
      into: c.yaml
- edit:
    put:
      thing: map0
      into: b.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 22ms
    between-servers: 1s 165ms
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: vendor/u.yaml
      with: syntax
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 20s 309ms
- rest
