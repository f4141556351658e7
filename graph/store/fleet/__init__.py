"""What all tenants share: the roster, tokens and allowances."""
