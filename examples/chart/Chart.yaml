apiVersion: v2
name: widgets
description: An operator's chart as upstream might publish it. It has no value for a node selector.
version: 1.4.0
appVersion: 1.4.0
