apiVersion: v2
name: stopgo
description: The console and the HTTP API of stopgo, on a PostgreSQL database that you provide.
type: application
version: 0.1.0
appVersion: "0.1.0"
