# Render's free plan loses its disk at every sleep, so the ledger lives in a bucket.
services:
  - type: web
    name: triage-ledger
    runtime: docker
    plan: free
    dockerfilePath: deploy/Dockerfile
    dockerContext: .
    healthCheckPath: /healthz
    envVars:
      - { key: LEDGER_TOKEN, generateValue: true }
      - { key: TRIAGE_SOURCES, sync: false }
      - { key: GITHUB_TOKEN, sync: false }
      - { key: LEDGER_REPLICA, sync: false }
      - { key: AWS_ENDPOINT_URL, sync: false }
      - { key: AWS_ACCESS_KEY_ID, sync: false }
      - { key: AWS_SECRET_ACCESS_KEY, sync: false }
      - { key: AWS_REGION, sync: false }
