"""The shell: it watches, runs passes, carries out what they decide, and reports on itself. All the I/O is here."""
