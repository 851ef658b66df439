# A suspended file drops an object for a chart that fails. The agent restarts before the file is resumed.
seed: 1
servers: 1
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- run: {server: 0, command: {suspend: a.yaml}}
- edit: {put: {thing: chart0, into: b.yaml}}
- edit: {put: {thing: map0, into: chart0}}
- edit: {spoil-chart: {chart: 0, with: template}}
- deploy: {}
- rest
- fault: {server: 0, fault: {stop: {down: 1s}}}
- rest
- run: {server: 0, command: {resume: a.yaml}}
- rest
