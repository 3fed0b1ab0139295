"""Wire formats and vendors. Nothing here knows a tenant, money or policy."""
