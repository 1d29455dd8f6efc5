apiVersion: v2
name: cache
description: A small chart for the demo.
version: 1.0.0
