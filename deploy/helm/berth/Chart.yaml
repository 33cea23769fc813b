apiVersion: v2
name: berth
description: Guards placement in Kubernetes, where pods and volumes may go
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
