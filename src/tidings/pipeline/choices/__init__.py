"""What people decide for themselves: consent, language and linked chats."""
