# A chart is dropped while the only server with Helm reboots. Its release must still be uninstalled.
seed: 1
servers: 2
prunes-removed-files: false
first-runs-no-helm: true
steps:
- edit: {put: {thing: chart1, into: b.yaml}}
- deploy: {}
- rest
- fault: {server: 1, fault: {stop: {down: 35s}}}
- edit: {drop: chart1}
- deploy: {}
