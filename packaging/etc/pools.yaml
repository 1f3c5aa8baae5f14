# The first pool is the default. Paths are relative to this file.
pools:
  - name: gpu
    budgets: budgets.yaml
    # topology: topology.conf
  # - name: cpu
  #   resource: cpu
  #   budgets: budgets.yaml
