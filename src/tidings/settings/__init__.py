"""What the operator decides: the database, the providers, and what Tidings may reach."""
