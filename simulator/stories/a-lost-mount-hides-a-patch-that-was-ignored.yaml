# Servers: 3, with --on-file-removal prune
#   1.   put map0 into vendor/u.yaml
#   2.   put chart0 into c.yaml
#   3.   put map0 into chart0
#   4.   put widget1 into chart0
#   5. Deploy with rsync.
#   6.   put map1 into chart0
#   7.   drop widget1
#   8.   patch map1 from site/d.yaml, by label
#   9. After a rest, run `manifestd deploy`, with 0ns between files; on b, the clock is set 172800 s ahead; on a, the chart repository is down for 48.663s; on a, all watches expire; on c, the API server is down for 20.028s.
#  10.   ignore site/d.yaml
#  11. Deploy with cp, 23ms between files, 1.24s between servers, shuffled.
#  12. After a rest, b reboots without the mount of site/, for a while.
# Unpatched: map1 is written without its Patch
seed: 85065
servers: 3
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: map0
      into: vendor/u.yaml
- edit:
    put:
      thing: chart0
      into: c.yaml
- edit:
    put:
      thing: map0
      into: chart0
- edit:
    put:
      thing: widget1
      into: chart0
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: map1
      into: chart0
- edit:
    drop: widget1
- edit:
    patch:
      target: map1
      from: site/d.yaml
      by-label: true
- deploy-by-command:
    gap: 0s
    killed-after: null
    faults:
    - - 1
      - clock:
          seconds-ahead: 172800
    - - 0
      - repository-outage: 48s 663ms
    - - 0
      - expire-watches
    - - 2
      - outage:
          of-all: true
          lasting: 20s 28ms
- edit:
    spoil:
      file: site/d.yaml
      with: ignored
- deploy:
    in-place: true
    wipe-first: false
    gap: 23ms
    between-servers: 1s 240ms
    order: 555
    leaves-out: null
- lose-mount:
    server: 1
    whole-directory: false
    reboot: true
