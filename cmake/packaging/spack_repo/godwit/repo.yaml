repo:
  namespace: godwit
  api: v2.0
