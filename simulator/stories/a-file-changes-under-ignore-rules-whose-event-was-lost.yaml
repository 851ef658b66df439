# Servers: 3, with --on-file-removal prune
#   1.   put map3 into a.yaml
#   2. Mend all, and expect the cluster to match.
#   3. On c: inotify loses 3 events.
#   4.   put map1 into vendor/u.yaml
#   5.   put map4 into a.yaml
#   6.   ignore a.yaml
#   7. Deploy with rsync, 6.741s between files, 19.654s between servers, shuffled.
# Superseded: map4 is written with the stamp 8 over None, though that is not in force
seed: 20053
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map3
      into: a.yaml
- heal
- fault:
    server: 2
    fault:
      lose-events: 3
- edit:
    put:
      thing: map1
      into: vendor/u.yaml
- edit:
    put:
      thing: map4
      into: a.yaml
- edit:
    spoil:
      file: a.yaml
      with: ignored
- deploy:
    in-place: false
    wipe-first: false
    gap: 6s 741ms
    between-servers: 19s 654ms
    order: 444
    leaves-out: null
