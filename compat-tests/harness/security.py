"""Certificates, and each client's own settings for TLS and SASL."""

import subprocess
from pathlib import Path

from harness.brokers import HOST, Settings
from harness.drivers import JAVA, KAFKA_PYTHON, KAFKA_PYTHON_2, Client

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


def certificate(directory: Path, name: str) -> tuple[Path, Path]:
    """A self-signed certificate for this host, and a file with its key and itself."""
    public, both = directory / f"{name}.crt", directory / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext basicConstraints=CA:FALSE"
    names = ["-subj", f"/O=Tests/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
    key = subprocess.run([*command.split(), *names, "-keyout", "-", "-out", public], capture_output=True, check=True)
    both.write_bytes(key.stdout + public.read_bytes())
    return public, both


def login_module(mechanism: str, options: str) -> str:
    module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
    return f"org.apache.kafka.common.security.{module}LoginModule required {options};"


def login(client: Client, mechanism: str, user: str, password: str, trusted: Path | None = None) -> Settings:
    """With TLS if there is a certificate to trust."""
    sasl: dict[str, object]
    if client == JAVA:
        sasl = {"sasl.jaas.config": login_module(mechanism, f'username="{user}" password="{password}"')}
        tls = {"ssl.truststore.location": str(trusted), "ssl.truststore.type": "PEM"}
    elif client in (KAFKA_PYTHON, KAFKA_PYTHON_2):
        sasl, tls = {"sasl.plain.username": user, "sasl.plain.password": password}, {"ssl.cafile": str(trusted)}
    else:
        sasl, tls = {"sasl.username": user, "sasl.password": password}, {"ssl.ca.location": str(trusted)}
    protocol = "SASL_SSL" if trusted else "SASL_PLAINTEXT"
    return {"security.protocol": protocol, "sasl.mechanism": mechanism} | sasl | (tls if trusted else {})
