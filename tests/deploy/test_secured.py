"""Passwords, certificates and ACLs, against real servers."""

import asyncio
import shutil
import subprocess

import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

from anabranch import InputError
from anabranch_connectors.kafka.cluster import KafkaCluster
from anabranch_connectors.kafka.faust_app import credentials
from testbed.deployment import Deployment
from testbed.jobs import AT_FULL_PRIORITY, finished_job
from testbed.kafka import PASSWORD, free_ports, unique
from testbed.needs import program
from testbed.waiting import wait_for


def grant(broker, user, kind, name, *operations, pattern=ResourcePatternType.LITERAL):
    acls = [
        AclBinding(kind, name, pattern, f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for operation in operations
    ]
    admin = broker.admin()
    for answer in admin.create_acls(acls).values():
        answer.result(60)


def test_scram_the_manuals_acls_redis_over_tls_and_a_compressed_bus(broker, tmp_path):
    user, admin, (port,) = unique("user"), broker.admin(), free_ports(1)
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4_096)
    admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, scram, PASSWORD.encode())])[
        user
    ].result()
    options = broker.secure_options | {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": user}
    tls = f"ssl_ca_certs={broker.certificate}&ssl_certfile={broker.certificate}&ssl_keyfile={broker.key}"
    env = {
        "ANABRANCH_KAFKA_OPTION": " ".join(map("=".join, options.items())),
        "ANABRANCH_REDIS": f"rediss://anabranch:a%2Fpass%23word@127.0.0.1:{port}?{tls}",
        "ANABRANCH_KAFKA_KEEP_HOURS": 0,
        **AT_FULL_PRIORITY,
    }
    redis = ["--bind", "127.0.0.1", "--tls-port", port, "--tls-key-file", broker.key]
    redis += ["--tls-cert-file", broker.certificate, "--tls-ca-cert-file", broker.certificate]
    redis += ["--user", "anabranch", "on", ">a/pass#word", "~anabranch:*", "&anabranch:*"]
    redis += ["+@all", "-@dangerous", "+info"]
    deployment = Deployment(tmp_path, f"SASL_SSL://{broker.secure_hosts}", env=env, redis_options=redis)
    prefix, source = deployment.prefix, broker.topic()
    bus = broker.topic(name=f"{prefix}.bus", **{"compression.type": "zstd"})
    grant(
        broker,
        user,
        ResourceType.TOPIC,
        f"{prefix}.",
        "CREATE",
        "READ",
        "WRITE",
        pattern=ResourcePatternType.PREFIXED,
    )
    grant(broker, user, ResourceType.GROUP, f"{prefix}.workers", "READ")
    grant(broker, user, ResourceType.TOPIC, source, "READ")
    broker.produce(source, [b'{"n": %d, "x": %d}' % (number, number % 7) for number in range(250)])

    with deployment:
        web, cluster = deployment.web, KafkaCluster(broker.hosts)

        def problems():
            return " ".join(web.http.get(f"{web.url}/healthz").json()["problems"])

        settings = {"source": {"topic": source}, "outputs": ["labels"], "group_size": 100}
        web.http.put("/streams/plant", json=settings).raise_for_status()
        wait_for(lambda: web.status("plant")["records"] == 200, "the records", 180)
        wait_for(lambda: cluster.topic(f"{prefix}.labels"), "the topic of labels")
        finished_job(web, "bootstrap", example="vortices", options={"count": 50})
        assert "uthorization failed" in wait_for(
            lambda: "trimming" in (said := problems()) and said, "the trim"
        )
        grant(broker, user, ResourceType.TOPIC, bus, "DELETE")
        wait_for(lambda: not problems(), "health to be well")
    assert "Traceback" not in (log := deployment.workers[0].log.read_text() + web.log.read_text())
    assert ("trimming the bus" in log, "pass#word" in log) == (True, False)


@pytest.mark.parametrize("given", ["as files", "as text"])
def test_both_clients_show_a_certificate_and_trust_a_folder_of_authorities(broker, tmp_path, given):
    shutil.copy(broker.certificate, tmp_path)
    subprocess.run([program("openssl"), "rehash", tmp_path], check=True)
    options = {"security.protocol": "SSL", "ssl.ca.location": str(tmp_path)}
    for part, path in (("certificate", broker.certificate), ("key", broker.key)):
        options |= (
            {f"ssl.{part}.location": str(path)}
            if given == "as files"
            else {f"ssl.{part}.pem": path.read_text()}
        )
    cluster, topic = KafkaCluster(broker.certified_hosts, options), broker.topic()

    async def topics_as_a_worker_sees_them():
        security = credentials_to_aiokafka_auth(credentials(options))
        async with AIOKafkaConsumer(bootstrap_servers=cluster.addresses, **security) as consumer:
            return await consumer.topics()

    assert cluster.topic(topic).partitions == 1
    assert topic in asyncio.run(topics_as_a_worker_sees_them())
    with pytest.raises(InputError, match="cannot be read"):
        credentials(options | {"ssl.key.location": str(tmp_path / "absent")})
