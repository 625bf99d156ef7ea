"""Creates files, symlinks and certificates."""

import datetime
import os

from cryptography import x509
from cryptography.hazmat.primitives import asymmetric, hashes, serialization


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def create_empty_files(directory, names):
    """Creates `directory` with an empty file for each name. Most are hard links, since inodes are slow to allocate."""
    directory.mkdir()
    for index, name in enumerate(names):
        path = f"{directory}/{name}"
        if index % 1000 == 0:
            os.mknod(link_target := path)
        else:
            os.link(link_target, path)


def replace_symlink(link, target):
    """Creates or replaces the symlink `link` atomically."""
    staged = link.with_name(link.name + ".staged")
    staged.symlink_to(target)
    staged.replace(link)


def create_certificate(directory, name="localhost", days=30, rsa=False):
    """Writes a self-signed NAME.crt and its NAME.key to `directory`, and returns both paths."""
    key = (
        asymmetric.rsa.generate_private_key(65537, 2048)
        if rsa
        else asymmetric.ec.generate_private_key(asymmetric.ec.SECP256R1())
    )
    subject, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]), datetime.datetime.utcnow()
    period = now - datetime.timedelta(days=2), now + datetime.timedelta(days=days, minutes=-1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *period)
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_files(directory, {f"{name}.crt": signed.public_bytes(pem), f"{name}.key": key_pem})
    return directory / f"{name}.crt", directory / f"{name}.key"
