"""The database. Functions here take a connection, so that the caller decides what commits together."""
