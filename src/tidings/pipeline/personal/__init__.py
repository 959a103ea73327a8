"""What is stored about people: adding it, changing it and erasing it."""
