"""Real PostgreSQL, MariaDB and OpenSSH servers on loopback, each in a folder of its own."""

import contextlib
import getpass
import glob
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import sqlalchemy as sa

PASSWORD = "s3cret/p@ss:w?rd#"

_OWN = [
    str(Path(__file__).parents[2] / ".venv-servers" / folder) for folder in ("bin", "node_modules/.bin", "conda/bin")
]
_IS_ROOT = os.geteuid() == 0
_NAMES = (f"history{number}" for number in itertools.count())


def program(*names):
    folders = [os.environ["PATH"], "/usr/sbin", *_OWN, *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    found = next(filter(None, (shutil.which(name, path=os.pathsep.join(folders)) for name in names)), None)
    return found or pytest.skip(f"needs the program {names[0]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """The databases refuse to run as root, and nobody else may enter pytest's own folders."""

    user = "nobody" if _IS_ROOT else None
    quit = signal.SIGTERM

    def __init__(self):
        self.folder, self.port, self._process = Path(tempfile.mkdtemp(prefix="jitlap-")), free_port(), None
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def call(self, *command):
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(self.command(), user=self.user, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(OSError, sa.exc.OperationalError):
                return self.knock()
            assert self._process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.1)

    def stop(self):
        self._process.send_signal(self.quit)
        self._process.wait()


class Database(Server):
    def knock(self):
        self.administer("SELECT 1")

    def administer(self, *statements):
        with sa.create_engine(self.admin, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def new(self):
        """An empty database's URL as a user would type it, and as SQLAlchemy takes it."""
        self.administer(*self.creation(name := next(_NAMES)))
        plain = sa.URL.create(self.driver, "lab", PASSWORD, "127.0.0.1", self.port, name)
        return f"{self.driver.partition('+')[0]}://lab:{PASSWORD}@127.0.0.1:{self.port}/{name}", plain


class Postgresql(Database):
    driver, quit = "postgresql+psycopg", signal.SIGINT

    def prepare(self):
        (self.folder / "password").write_text(PASSWORD)
        self.call(
            program("initdb"), "data", "-U", "lab", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"
        )
        self.admin = sa.URL.create(self.driver, "lab", PASSWORD, "127.0.0.1", self.port, "postgres")

    def command(self):
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def creation(self, name):
        return [f"CREATE DATABASE {name}"]


class Mysql(Database):
    """MariaDB, or Oracle's MySQL if that is first on PATH."""

    driver = "mysql+pymysql"

    def prepare(self):
        self._options = ["--no-defaults", f"--datadir={self.folder}/data", "--loose-innodb-log-file-size=16M"]
        self._options.append(f"--tmpdir={self.folder}")  # a server that starts deletes all temporary tables there
        if "MariaDB" in subprocess.check_output([program("mysqld", "mariadbd"), "--version"], text=True):
            self.call(
                program("mariadb-install-db"),
                *self._options,
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
            )
        else:
            self.call(program("mysqld"), *self._options, "--initialize-insecure")
            self._options.append("--mysqlx=OFF")
        self.admin = sa.URL.create(self.driver, "root", query={"unix_socket": f"{self.folder}/socket"})

    def command(self):
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [program("mysqld", "mariadbd"), *self._options, *place, "--max-allowed-packet=4M"]

    def creation(self, name):
        """In Latin-1, as old servers have it."""
        return [
            f"CREATE DATABASE {name} CHARACTER SET latin1",
            f"CREATE USER IF NOT EXISTS lab IDENTIFIED BY '{PASSWORD}'",
            f"GRANT ALL ON {name}.* TO lab",
        ]


class Sshd(Server):
    """It forwards ports to loopback, and runs no command."""

    user = None

    def prepare(self):
        for key in ("host", "client"):
            self.call(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
        if _IS_ROOT:
            os.makedirs("/run/sshd", exist_ok=True)
        (self.folder / "known").write_text(f"[127.0.0.1]:{self.port} {(self.folder / 'host.pub').read_text()}")
        self.gateway = f"{getpass.getuser()}@127.0.0.1:{self.port}"

    def client(self, known="known"):
        return f"ssh -F none -i {self.folder}/client -o IdentitiesOnly=yes -o UserKnownHostsFile={self.folder / known}"

    def command(self):
        options = [
            f"ListenAddress=127.0.0.1:{self.port}",
            f"AuthorizedKeysFile={self.folder}/client.pub",
            "PidFile=none",
        ]
        options += ["StrictModes=no", "PasswordAuthentication=no", "PermitOpen=127.0.0.1:*", "ForceCommand=false"]
        return [program("sshd"), "-De", "-f", os.devnull, "-h", f"{self.folder}/host", *(f"-o{one}" for one in options)]

    def knock(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
