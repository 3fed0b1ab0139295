"""What an operator does to a running Guard, by the command line or under /admin/v1."""
