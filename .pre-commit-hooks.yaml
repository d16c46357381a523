# Both run on every commit: one that changes a plugin or deletes a file passes no fixture's name.
- id: gkernel-check
  name: gkernel check
  description: Compare each fixture's graph with its expected graph.
  entry: gkernel check --tracked
  language: python
  files: (^|/)fixtures/.*\.json$
  always_run: true
  require_serial: true
- id: gkernel-verify
  name: gkernel verify
  description: Check each request's graph against the op's definition.
  entry: gkernel verify --tracked
  language: python
  files: (^|/)fixtures/.*\.json$
  exclude: \.expected\.json$
  always_run: true
  require_serial: true
