"""Ways to send. A provider only translates: it never sees the store, and it never retries."""
