"""What operators and administrators ask and do."""
