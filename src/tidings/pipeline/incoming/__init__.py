"""From an accepted event to its deliveries."""
