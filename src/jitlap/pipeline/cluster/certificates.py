"""Makes a lab's own authority, and a certificate from it for each role."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from jitlap.errors import InputError
from jitlap.pipeline.cluster import network

_ROLES = ("scheduler", "agent", "client")


def make_certificates(folder: str | os.PathLike[str], *, days: int = 1095) -> list[Path]:
    """Writes `scheduler.pem`, `agent.pem` and `client.pem`, each with a key, its certificate and the authority's.

    The authority's key is not kept, so nobody can add to them. To shut someone out, make and hand out a new set.
    """
    network.require("cryptography")
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    paths = [Path(folder, f"{role}.pem") for role in _ROLES]
    if existing := next((path for path in paths if os.path.lexists(path)), None):
        raise InputError(f"{existing}: is already there, and machines may be using it. Give another folder")
    if not 0 < days <= 36_500:
        raise InputError(f"--days is {days}, but it takes 1 to 36500")
    authority, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)

    def certificate(role: str, key: ec.EllipticCurvePrivateKey) -> bytes:
        issuer_name, name = (x509.Name.from_rfc4514_string(f"CN=jitlap {subject}") for subject in ("authority", role))
        signs, public = key is authority, key.public_key()
        builder = x509.CertificateBuilder().issuer_name(issuer_name).subject_name(name).public_key(public)
        builder = builder.serial_number(x509.random_serial_number()).not_valid_after(now + timedelta(days=days))
        builder = builder.not_valid_before(now - timedelta(days=1))  # some machines' clocks are behind
        builder = builder.add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
        uses = x509.KeyUsage(True, False, False, False, False, signs, False, False, False)  # signing, and certificates
        builder = builder.add_extension(uses, critical=True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
        return builder.add_extension(issuer, critical=False).sign(authority, hashes.SHA256()).public_bytes(Encoding.PEM)

    root = certificate("authority", authority)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        if not any(Path(folder).iterdir()):
            Path(folder, ".gitignore").write_text("*\n")
        for role, path in zip(_ROLES, paths, strict=True):
            key = ec.generate_private_key(ec.SECP256R1())
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
                file.write(certificate(role, key) + root)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}. Give another folder") from None
    return paths
