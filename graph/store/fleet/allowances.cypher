// The lists of the tenants that have any.
MATCH (tenant:Tenant)
RETURN tenant.name AS name, tenant {.folders, .secrets, .pools} AS lists
