- id: gkernel-check
  name: gkernel check
  description: Compare each changed fixture's graph with its expected graph.
  entry: gkernel check
  language: python
  files: (^|/)fixtures/.*\.json$
  require_serial: true
- id: gkernel-verify
  name: gkernel verify
  description: Check each changed request's graph against the op's definition.
  entry: gkernel verify
  language: python
  files: (^|/)fixtures/.*\.json$
  exclude: \.expected\.json$
