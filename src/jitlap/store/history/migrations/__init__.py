"""Alembic's migrations of the history.

MySQL cannot roll DDL back, so every step must be safe to run again after a kill. A released one is never edited.
"""
