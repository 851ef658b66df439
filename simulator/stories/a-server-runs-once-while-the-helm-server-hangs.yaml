# Servers: 2, with --on-file-removal keep
#   1.   put chart1 into a.yaml
#   2. Let all come to rest.
#   3. Deploy with rsync, 1.402s between servers.
#   4. On a: Hang strikes a request after 2 good ones, 4 times.
#   5.   put map2 into chart1
#   6. Deploy with rsync.
#   7. On b, run `manifestd run --once`.
# FalseReady: chart1 is Ready, but map2 has the stamp None, not 7
seed: 119946
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart1
      into: a.yaml
- rest
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 1s 402ms
    order: 0
    leaves-out: null
- fault:
    server: 2
    fault:
      requests:
        mishap: hang
        after: 2
        times: 4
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
- run:
    server: 1
    command: once
