apiVersion: v2
name: headroom
description: An autoscaler for queue workers. State how long a message may wait, and run the fewest pods that keep that promise.
type: application
version: 0.5.0
appVersion: 0.5.0
