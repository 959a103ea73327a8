"""Who a person is, and who holds a role."""
