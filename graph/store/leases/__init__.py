"""Claims, and what is read and written under one."""
