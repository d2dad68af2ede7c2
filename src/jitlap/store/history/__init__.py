"""The history: an SQL database of records and their figures."""
