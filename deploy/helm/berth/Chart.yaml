# Written by `make generate`. Do not edit.
---
apiVersion: v2
name: berth
description: Guards placement in Kubernetes, where pods and volumes may go
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.30.0-0'
