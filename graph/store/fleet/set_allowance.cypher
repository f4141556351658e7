// Replaces some of a tenant's lists.
MERGE (tenant:Tenant {name: $name})
ON CREATE SET tenant.folders = $any, tenant.secrets = $any, tenant.pools = $any
SET tenant += $lists
