# The keys that 0.2.0 adds. Never edit: every later release must open it.
mode: audit
volumes:
  patch: true
