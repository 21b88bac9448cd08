"""The local cloud's Kusto data plane: one cluster or Eventhouse, with its databases, schema and rows."""
