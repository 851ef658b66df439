# For running the agent in a pod, or under an account of its own. Not needed with an admin kubeconfig.
# A manifest may declare anything, roles included, so the agent needs cluster-admin.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: manifestd
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: manifestd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: manifestd, namespace: kube-system}
