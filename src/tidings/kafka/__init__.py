"""Events from Kafka, and messages onto it."""
