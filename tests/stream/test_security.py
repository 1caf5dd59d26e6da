"""Kafka behind SASL and TLS with client certificates, and Redis behind a password and TLS."""

import subprocess

import pytest
from kafka.admin import UserScramCredentialUpsertion

import fyke
from fyke_stream import monitor
from fyke_stream.kafka.brokers import brokers_of
from tests.cluster import Cluster
from tests.conftest import running
from tests.scene import click
from tests.services import Kafka, Redis, free_port

KAFKA_PASSWORD, REDIS_PASSWORD = "k4fka-s3cret", "r3dis-s3cret"
LOGINS = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Kafka's address, Redis's URL, and the settings that get into Kafka."""
    folder = tmp_path_factory.mktemp("keys")
    certificate, key, both = folder / "certificate.pem", folder / "key.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    kafka_port, redis_port = free_port(), free_port()
    login = f'{LOGINS}.plain.PlainLoginModule required user_fyke="{KAFKA_PASSWORD}";'
    properties = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{LOGINS}.scram.ScramLoginModule required;",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
    }
    tls = ("--tls-port", str(redis_port), "--tls-cert-file", certificate, "--tls-key-file", key)
    with (
        running(Kafka(listeners={"SASL_SSL": kafka_port}, properties=properties)),
        running(Redis(*tls, "--tls-auth-clients", "no", "--requirepass", REDIS_PASSWORD)),
    ):
        yield (
            f"127.0.0.1:{kafka_port}",
            f"rediss://:{REDIS_PASSWORD}@127.0.0.1:{redis_port}?ssl_ca_certs={certificate}",
            f'[stream.security]\ntls = true\nca_file = "{certificate}"\ncert_file = "{certificate}"\n'
            f'key_file = "{key}"\nusername = "fyke"\npassword = "{KAFKA_PASSWORD}"\n',
        )


def test_events_and_dead_letters_pass(tmp_path, servers):
    with Cluster(tmp_path, *servers) as cluster:
        with brokers_of(cluster.settings) as brokers:  # by PLAIN; all that follows is by SCRAM
            user = UserScramCredentialUpsertion("fyke", "SCRAM-SHA-512", KAFKA_PASSWORD)
            brokers._admin.alter_user_scram_credentials([user])
        cluster.configure(servers[2] + 'mechanism = "SCRAM-SHA-512"')
        worker = cluster.start_worker()
        cluster.send(click("u", "a"))
        cluster.plain_producer().send(cluster.topic, b"junk").get()
        cluster.drain()
        assert cluster.history("u") == ["a"]
        assert [letter.value for letter in monitor.dead_letters(cluster.settings, 5)[1]] == ["junk"]
        assert "s3cret" not in worker.output() + repr(cluster.settings.stream)


@pytest.mark.parametrize(("password", "message"), [(KAFKA_PASSWORD, "Kafka at"), (REDIS_PASSWORD, "Redis at")])
def test_a_wrong_password_is_one_message_that_does_not_show_it(tmp_path, servers, password, message):
    with Cluster(tmp_path, *(text.replace(password, "wrong-s3cret") for text in servers)) as cluster:
        status, output = cluster.run("stream")
    assert (status, output.count("\n")) == (1, 1)
    assert output.startswith(f"fyke: {message}")
    assert "password" in output
    assert "s3cret" not in output


def test_a_broker_with_an_unknown_certificate_is_refused(tmp_path, servers):
    kafka, redis, security = servers
    trusting_the_system = security.replace("ca_file", "# ca_file")
    with (
        Cluster(tmp_path, kafka, redis, trusting_the_system) as cluster,
        pytest.raises(fyke.Unavailable, match="certif"),
    ):
        cluster.send(click("u", "a"))
