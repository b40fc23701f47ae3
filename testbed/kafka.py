"""A real Apache Kafka: KRaft nodes on loopback, from the jars on Maven Central."""

import json
import random
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, closing, suppress
from operator import itemgetter
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from filelock import FileLock
from platformdirs import user_cache_path

from testbed.links import Link
from testbed.needs import program
from testbed.waiting import wait_for

VERSION = "4.1.1"
USER, PASSWORD = "reader", "a-test-password"

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>anabranch</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

PROPERTIES = """
process.roles=broker,controller
node.id={number}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
inter.broker.listener.name=INNER
listeners={listeners}
advertised.listeners={advertised}
listener.security.protocol.map=\
PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.ssl.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={keys}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={keys}/certificate.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{user};User:CN=127.0.0.1
log.dirs={folder}/logs
num.network.threads=1
num.io.threads=2
background.threads=2
metadata.max.idle.interval.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor={count}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.cleaner.dedupe.buffer.size=2000000
log.segment.delete.delay.ms=1000
log.retention.check.interval.ms=5000
"""


def jars() -> Path:
    """The folder of Kafka's jars, fetched once into the user's cache."""
    folder = user_cache_path("anabranch-tests", ensure_exists=True) / f"kafka-{VERSION}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                Path(scratch, "pom.xml").write_text(POM)
                goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
                fetch = [program("mvn"), "--batch-mode", "--quiet", goal, "-DoutputDirectory=jars"]
                subprocess.run(fetch, cwd=scratch, check=True)
                Path(scratch, "jars").rename(folder)
    return folder


def free_ports(count):
    """From below those that the system gives to connections, which could take one before its server does."""
    ports = []
    while len(ports) < count:
        if (port := random.SystemRandom().randrange(10_000, 32_000)) not in ports:
            with suppress(OSError), socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
                ports.append(port)
    return ports


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def make_certificate(folder):
    """For 127.0.0.1, and its own authority. Returns the paths of the certificate and of its key."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    request += ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


class Node:
    """One JVM, both broker and controller. `kill` and `start` restart it on the same data."""

    def __init__(self, folder, number):
        self.folder, self.number, self.process, self.link = folder / f"node-{number}", number, None, None
        self.ports = dict(
            zip(("PLAINTEXT", "INNER", "CONTROLLER", "SASL_SSL", "SSL"), free_ports(5), strict=True)
        )

    def address(self, listener):
        return (
            f"127.0.0.1:{self.link.port if self.link and listener == 'PLAINTEXT' else self.ports[listener]}"
        )

    def configure(self, nodes):
        (self.folder / "logs").mkdir(parents=True)
        # What Kafka's storage tool would write, without the cost of its JVM.
        identity = f"version=1\ncluster.id=YW5hYnJhbmNoLXRlc3RzLg\nnode.id={self.number}\n"
        (self.folder / "logs" / "meta.properties").write_text(identity)
        properties = PROPERTIES.format(
            number=self.number,
            count=len(nodes),
            voters=",".join(f"{node.number}@{node.address('CONTROLLER')}" for node in nodes),
            listeners=",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()),
            advertised=",".join(f"{name}://{self.address(name)}" for name in self.ports),
            folder=self.folder,
            keys=self.folder.parent,
            user=USER,
            password=PASSWORD,
        )
        (self.folder / "server.properties").write_text(properties)

    def start(self):
        # The first compiler alone, and no verifier, start a node in under half the CPU time.
        java = [program("java"), "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xverify:none"]
        java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars()}/*", "kafka.Kafka"]
        with (self.folder / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*java, self.folder / "server.properties"], stdout=log, stderr=log
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Broker:
    """A cluster of one node or more. Starts on entry and ends on exit.

    `hosts` is open to all, and where there are several nodes it goes through their links. `secure_hosts` asks
    for TLS and a password, as `secure_options` give them, and `certified_hosts` for a client's certificate.
    Users that a test adds have only the ACLs that it grants.
    """

    def __init__(self, folder: Path, count=1):
        self.folder, self.nodes = folder, [Node(folder, number) for number in range(1, count + 1)]

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.certificate, self.key = make_certificate(self.folder)
        (self.folder / "server.pem").write_text(self.key.read_text() + self.certificate.read_text())
        self.secure_options = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
            "ssl.ca.location": str(self.certificate),
        }
        with ExitStack() as stack:
            for node in self.nodes:
                if len(self.nodes) > 1:
                    node.link = stack.enter_context(closing(Link(node.ports["PLAINTEXT"])))
                node.configure(self.nodes)
                stack.callback(node.kill)
                node.start()
            self.hosts, self.secure_hosts, self.certified_hosts, self._inner_hosts = (
                ",".join(node.address(listener) for node in self.nodes)
                for listener in ("PLAINTEXT", "SASL_SSL", "SSL", "INNER")
            )
            self.wait_until_whole()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def process(self):
        return self.nodes[0].process

    def wait_until_whole(self):
        """Every node is up, and every replica in sync."""
        admin = self.admin()

        def is_whole():
            for node in self.nodes:
                assert node.process.poll() is None, (node.folder / "broker.log").read_text()[-3000:]
            with suppress(KafkaException):
                found = admin.list_topics(timeout=1)
                parts = [part for topic in found.topics.values() for part in topic.partitions.values()]
                in_sync = all(len(part.isrs) == len(part.replicas) for part in parts)
                return in_sync and len(found.brokers) == len(self.nodes)

        wait_for(is_whole, "Kafka to start", timeout=240)

    def controller(self):
        """The node that leads the controllers, as they have last written down."""
        paths = [node.folder / "logs" / "__cluster_metadata-0" / "quorum-state" for node in self.nodes]
        newest = max(
            (json.loads(path.read_text()) for path in paths), key=itemgetter("leaderEpoch", "leaderId")
        )
        return self.nodes[newest["leaderId"] - 1]

    def client_options(self):
        """For the test's own clients, which no link's fault reaches."""
        return {"bootstrap.servers": self._inner_hosts, "reconnect.backoff.max.ms": 500, "log_level": 0}

    def admin(self):
        return AdminClient(self.client_options())

    def topic(self, partitions=1, name=None, **config) -> str:
        """Creates a topic, with a new name unless one is given."""
        name, admin = name or unique("topic"), self.admin()
        admin.create_topics([NewTopic(name, partitions, len(self.nodes), config=config)])[name].result(60)
        wait_for(lambda: name in admin.list_topics(timeout=10).topics, "the topic")
        return name

    def delete(self, topic):
        admin = self.admin()
        admin.delete_topics([topic])[topic].result(60)
        wait_for(lambda: topic not in admin.list_topics(timeout=10).topics, "the topic to go")

    def produce(self, topic, values, partition=0):
        producer = Producer(
            self.client_options() | {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(120) == 0
