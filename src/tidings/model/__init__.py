"""The words that every other part shares: events, people, deliveries, outcomes and reasons."""
