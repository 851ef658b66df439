//! The node-side agent of a lightweight Kubernetes distribution.
