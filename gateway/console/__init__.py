"""The web console: static pages, which call the admin API or, with a key, that key's own data."""
