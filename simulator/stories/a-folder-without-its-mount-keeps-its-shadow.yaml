# A subfolder loses its mount, and what it shadowed stays shadowed.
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
