# 1.   put map0 into vendor/site/w.yaml
# 2. Deploy with rsync.
# 3. Let all come to rest.
# 4.   shadow the vendor's site/w.yaml
# 5.   put map1 into site/w.yaml
# 6. Deploy with rsync.
# 7. After a rest, a reboots without the mount of site/, for a while.
# Superseded: map0 is written with the stamp 4 over Some(7), though that is not in force
seed: 1
servers: 1
prunes-removed-files: true
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: vendor/site/w.yaml}}
- deploy: {}
- rest
- edit: {shadow: site/w.yaml}
- edit: {put: {thing: map1, into: site/w.yaml}}
- deploy: {}
- lose-mount: {server: 0, whole-directory: false, reboot: true}
