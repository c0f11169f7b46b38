apiVersion: v2
name: rayop
description: A Kubernetes operator for Ray whose batch schedulers are plugins
type: application
version: 0.1.0
appVersion: 0.1.0
