# A server whose clock is two days ahead must not take another's reboot for its end.
seed: 1
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- fault: {server: 0, fault: {clock: {seconds-ahead: 172800}}}
- edit: {put: {thing: map0, into: a.yaml}}
- deploy: {}
- rest
- edit: {put: {thing: map0, into: local.yaml}}
- edit: {spoil: {file: local.yaml, with: syntax}}
- deploy: {}
- rest
- fault: {server: 1, fault: {stop: {down: 90s}}}
- rest
