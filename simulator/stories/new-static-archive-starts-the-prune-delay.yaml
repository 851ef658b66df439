# 1.   put chart2 into a.yaml
# 2.   put map0 into chart2
# 3.   put map1 into c.yaml
# 4. Deploy with rsync.
# 5. Let all come to rest.
# 6. Let 9s pass.
# 7.   put map0 into c.yaml
# 8.   drop chart0
# 9.   put map2 into b.yaml
# 10.   change map1
# 11. Deploy with cp, 7s between files.
# DeletedWanted: map0 is deleted, though chart2 renders it
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: chart2, into: a.yaml}}
- edit: {put: {thing: map0, into: chart2}}
- edit: {put: {thing: map1, into: c.yaml}}
- deploy: {}
- rest
- pause: 9s
- edit: {put: {thing: map0, into: c.yaml}}
- edit: {drop: chart0}
- edit: {put: {thing: map2, into: b.yaml}}
- edit: {change: map1}
- deploy: {gap: 7s, in-place: true}
