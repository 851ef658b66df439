# Servers: 2, with --on-file-removal prune
#   1.   put map2 into vendor/v.yaml
#   2. Let all come to rest.
#   3.   shadow the vendor's v.yaml
#   4. Deploy with rsync, 1.312s between servers.
#   5.   ignore v.yaml
#   6.   drop map2
#   7. Deploy with rsync, 18.192s between servers, shuffled.
# DeletedInDoubt: map2 is deleted, though v.yaml had it, and is in doubt or fails
seed: 115216
servers: 2
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map2
      into: vendor/v.yaml
- rest
- edit:
    shadow: v.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 312ms
    order: 0
    leaves-out: null
- edit:
    spoil:
      file: v.yaml
      with: ignored
- edit:
    drop: map2
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 18s 192ms
    order: 41
    leaves-out: null
