# Configuration of manifestd. The keys are the flags of `manifestd run`; see manifestd(1).
# Flags and MANIFESTD_* variables win over this file. After a change: systemctl restart manifestd

# How to reach the cluster. By default, the admin file of k3s, RKE2, k0s or kubeadm. It is waited for.
#kubeconfig: /etc/kubernetes/admin.conf

# The directory to follow. It is never written to.
#manifests-dir: /var/lib/manifestd/manifests

# Chart archives that HelmCharts name as https://%{KUBERNETES_API}%/static/...
#static-dir: /var/lib/manifestd/static

# What a distribution ships, in manifests/ and static/ below each. A later one wins, and yours win over all.
#vendor-dir: [/usr/share/manifestd]

# A k3s or rke2 server runs on this node: presets the kubeconfig, and lets a Patch change the files that it skips.
#beside: k3s

# Where that server keeps manifests/ and static/. By default, server/ in the data-dir of its own configuration.
#beside-dir: /var/lib/rancher/k3s/server

# The store and the control socket. Another path also needs ReadWritePaths= in a drop-in for the unit.
#state-dir: /var/lib/manifestd/state

# Tells this server from the others that manage the cluster. By default, the host name.
#node-name: server-1

# Addons to remove from the cluster, by name, file stem or folder.
#disable: [traefik, metrics-server]

# What becomes of the objects of a removed file: keep or prune.
#on-file-removal: keep

# Nothing is deleted until the directory has not changed for this long. At most 5m.
#prune-delay: 10s

# What to do when a live object departs from its manifest: correct, warn or off.
#drift: correct

# Values for %{NAME}% in manifests. They win over those of Variables documents.
#var: {CLUSTER_DOMAIN: cluster.local}

# The keys for files that SOPS has encrypted. By default, the credential age-key and this file.
#age-key-file: /etc/manifestd/age-key

# What runs helm: local, job, or none to leave charts to another controller.
#helm-executor: local

# By default, the bundled helm, or else the one on PATH.
#helm-binary: /usr/local/bin/helm

# By default, the bundled kustomize, or else the one on PATH.
#kustomize-binary: /usr/local/bin/kustomize

# Mirrors, credentials and TLS for oci:// charts, in the format of k3s. `distro` presets it.
#registries: /etc/rancher/k3s/registries.yaml

# The most memory that one helm or kustomize process may use. A large repository index needs much.
#helm-memory: 2Gi

# The most helm processes that run at once. Lower it where memory is short.
#helm-processes: 12

# The image of the job executor.
#job-image: rancher/klipper-helm:v0.13.3-build20260727

# Take over the charts of helm-controller, and upgrade the CRDs that k3s installed.
#adopt: false

# Take the place of the deploy controller of k3s or rke2: presets its paths and kubeconfig, and implies adopt.
#distro: k3s

# Serve /metrics, /healthz and /readyz here. Off by default.
#metrics-addr: 127.0.0.1:9464

# The least severe messages to log: error, warn, info or debug.
#log-level: info

# Or json, for a supervisor other than systemd.
#log-format: text
