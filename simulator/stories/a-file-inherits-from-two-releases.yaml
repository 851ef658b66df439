# Servers: 1, with --on-file-removal keep
#   1.   put chart3 into c.yaml
#   2.   put chart0 into site/d.yaml
#   3. Deploy with rsync.
#   4.   put config3 into site/d.yaml
#   5.   put widget0 into chart0
#   6. Let 15.076s pass.
#   7. Mend all, and expect the cluster to match.
#   8. On a: all watches lag by 2.917s.
#   9.   drop chart0
#  10.   drop config3
#  11.   put widget0 into chart3
#  12. Deploy with rsync.
#  13. Let 11.279s pass.
#  14.   put widget0 into c.yaml
#  15. Deploy with rsync.
#  16. Let all come to rest.
#  17.   remove c.yaml
# NeverMatches: Widget default/widget0 is left over
seed: 21997
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: chart3
      into: c.yaml
- edit:
    put:
      thing: chart0
      into: site/d.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- edit:
    put:
      thing: config3
      into: site/d.yaml
- edit:
    put:
      thing: widget0
      into: chart0
- pause: 15s 76ms
- heal
- fault:
    server: 0
    fault:
      lag-watches: 2s 917ms
- edit:
    drop: chart0
- edit:
    drop: config3
- edit:
    put:
      thing: widget0
      into: chart3
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- pause: 11s 279ms
- edit:
    put:
      thing: widget0
      into: c.yaml
- deploy:
    in-place: false
    wipe-first: false
    gap: 0s
    between-servers: 0s
    order: 0
    leaves-out: null
- rest
- edit:
    remove: c.yaml
