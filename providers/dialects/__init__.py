"""The three APIs. `table` lists the reader, writer and intake of each."""
