"""SQLite with many samples, many writers and kills."""

import every_database


class TestInSqlite(every_database.EveryDatabaseUnderStress):
    pass
